package text

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func TestTerminal(t *testing.T) {
	for text, want := range map[string]string{"plain née": "plain née", "a\x1b[2Jb": `a\x1b[2Jb`, "a\nb": `a\nb`, "a\u202eb": `a\u202eb`, "a\x9bb": "a\ufffdb"} {
		if got := ForTerminal(text); got != want {
			t.Errorf("%q gives %q", text, got)
		}
	}
}

func TestShellReadsACommandAsItsWords(t *testing.T) {
	words := []string{"plain", "", "two words", "it's", `"$HOME"`, "$(echo no)", "`echo no`", "*", "~", "#", "a=b", "=a", "a;b", `\`, "a\nb"}
	out, err := exec.CommandContext(t.Context(), "sh", "-c", ShellCommand(append([]string{"printf", "%s|"}, words...)...)).Output()
	if got := strings.Split(strings.TrimSuffix(string(out), "|"), "|"); err != nil || !slices.Equal(got, words) {
		t.Errorf("the shell read %q, %v", got, err)
	}
}
