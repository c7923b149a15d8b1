package config

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// Command names the programs that stand in for a cloud. Each is a program and its arguments, which no shell reads.
type Command struct {
	List, Delete, Resize []string
	Timeout              time.Duration
}

// Set reports whether a program is to list the machines.
func (c *Command) Set() bool { return len(c.List) > 0 }

// program is a key that takes a program, or a list of a program and its arguments.
// One piece of text is always one path: splitting it would need a shell's rules for quotes.
func program(name string, field *[]string) key {
	return key{name: name, program: true, apply: func(words []string) error {
		if isUnset(words) {
			return nil
		}
		*field = words
		return checkProgram(words)
	}}
}

func isUnset(words []string) bool { return len(words) <= 1 && strings.Join(words, "") == "" }

func checkProgram(words []string) error {
	if strings.TrimSpace(words[0]) == "" {
		return errors.New("its first item names no program")
	}
	for _, argument := range words[1:] {
		if strings.Contains(argument, "\x00") {
			return fmt.Errorf("%q holds a NUL character, which no argument can", argument)
		}
	}
	_, err := anyText(words[0])
	return err
}
