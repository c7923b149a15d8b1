package saved

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
)

// mostEntries bounds the entries of all lists together. Three bytes of JSON can stand for a node that takes hundreds,
// so the size of a file says little about the memory that it needs.
const mostEntries = 1_000_000

// object is one JSON type of the file. It gives, by each field's name there, a pointer to where the value is kept, or a codec.
// The same table serves for writing and for reading, so the two cannot differ.
type object map[string]any

// codec carries a value that encoding/json would not, or would give our Go names.
type codec struct {
	encode func() any // nil leaves the field out
	decode func(*decoder) error
}

// encode leaves out the fields that have their zero value.
func (o object) encode() any {
	fields := make(map[string]any, len(o))
	for name, field := range o {
		if value := encode(field); value != nil {
			fields[name] = value
		}
	}
	return fields
}

func encode(field any) any {
	switch field := field.(type) {
	case object:
		return field.encode()
	case codec:
		return field.encode()
	}
	if reflect.ValueOf(field).Elem().IsZero() {
		return nil
	}
	return field
}

// decoder reads a document one value at a time, so that it stops at the first that is wrong.
type decoder struct {
	*json.Decoder
	entries int
}

func decode(data []byte, into any) error {
	return (&decoder{Decoder: json.NewDecoder(bytes.NewReader(data))}).read(into)
}

func (d *decoder) read(field any) error {
	switch field := field.(type) {
	case object:
		_, err := d.readObject(field)
		return err
	case codec:
		return field.decode(d)
	}
	var raw json.RawMessage
	if err := d.Decode(&raw); err != nil {
		return err
	}
	// A comma inside a string counts too, which errs on the safe side.
	if err := d.countEntries(bytes.Count(raw, []byte(","))); err != nil {
		return err
	}
	return json.Unmarshal(raw, field)
}

// readObject refuses a field that it does not know, since a verdict might rest on it.
func (d *decoder) readObject(fields object) (present bool, err error) {
	return d.eachField(func(name string) error {
		field, known := fields[name]
		if !known {
			field, known = fields[uncapitalised(name)]
		}
		if !known {
			return fmt.Errorf("unknown field %.40q", name)
		}
		if err := d.read(field); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		return nil
	})
}

// uncapitalised gives format 2's name for a field that format 1 has too: "raftAddr" for "RaftAddr", and "id" for "ID".
func uncapitalised(name string) string {
	letters := []byte(name)
	for i := 0; i < len(letters) && 'A' <= letters[i] && letters[i] <= 'Z'; i++ {
		letters[i] += 'a' - 'A'
	}
	return string(letters)
}

func (d *decoder) eachField(read func(name string) error) (present bool, err error) {
	return d.within('{', func() error {
		name, err := d.Token()
		if err != nil {
			return err
		}
		return read(fmt.Sprint(name))
	})
}

// within calls read for each member of an object or an array. It reports false for null.
func (d *decoder) within(opening json.Delim, read func() error) (present bool, err error) {
	token, err := d.Token()
	if err != nil || token == nil {
		return false, err
	}
	if token != opening {
		return false, fmt.Errorf("expected %q", opening)
	}
	for d.More() {
		if err := read(); err != nil {
			return false, err
		}
	}
	_, err = d.Token()
	return true, err
}

func (d *decoder) countEntries(more int) error {
	if d.entries += more; d.entries > mostEntries {
		return errors.New("its lists have over a million entries")
	}
	return nil
}

// list is an array. Each entry must have the required fields, which is checked before the next is read.
func list[T, Field any](items *[]T, describe func(*T) Field, required ...string) codec {
	return codec{
		encode: func() any {
			if *items == nil {
				return nil
			}
			entries := make([]any, len(*items))
			for i := range *items {
				entries[i] = encodeEntry(describe(&(*items)[i]))
			}
			return entries
		},
		decode: func(d *decoder) error {
			_, err := d.within('[', func() error {
				item, err := readEntry(d, describe, required)
				*items = append(*items, item)
				return err
			})
			return err
		},
	}
}

// encodeEntry keeps a zero value, which has its place in a list.
func encodeEntry(entry any) any {
	if value := encode(entry); value != nil {
		return value
	}
	return entry
}

func readEntry[T, Field any](d *decoder, describe func(*T) Field, required []string) (item T, err error) {
	if err := d.countEntries(1); err != nil {
		return item, err
	}
	var entry any = describe(&item)
	if err := d.read(entry); err != nil {
		return item, err
	}
	fields, _ := entry.(object)
	for _, name := range required {
		if encode(fields[name]) == nil {
			return item, fmt.Errorf("an entry has no %q", name)
		}
	}
	return item, nil
}

// values is an array of strings, addresses or the like.
func values[T any](items *[]T) codec { return list(items, func(item *T) *T { return item }) }

// keyed is an object whose names are data, such as ids.
func keyed[Key comparable, T any](items *map[Key]T, describe func(*T) object, parse func(string) (Key, error)) codec {
	return codec{
		encode: func() any {
			if *items == nil {
				return nil
			}
			entries := make(map[string]any, len(*items))
			for key, item := range *items {
				entries[fmt.Sprint(key)] = describe(&item).encode()
			}
			return entries
		},
		decode: func(d *decoder) error {
			*items = map[Key]T{}
			_, err := d.eachField(func(name string) error {
				key, err := parse(name)
				if err == nil {
					(*items)[key], err = readEntry(d, describe, nil)
				}
				return err
			})
			return err
		},
	}
}

func asText(name string) (string, error) { return name, nil }

// optional is an object that may be absent.
func optional[T any](place **T, describe func(*T) object) codec {
	return codec{
		encode: func() any {
			if *place == nil {
				return nil
			}
			return describe(*place).encode()
		},
		decode: func(d *decoder) error {
			item := new(T)
			present, err := d.readObject(describe(item))
			if present {
				*place = item
			}
			return err
		},
	}
}

// spelling is the file's word for one value of an enumeration.
type spelling[T comparable] struct {
	value T
	word  string
}

// oneOf writes a word, so that the order of our constants does not matter. Format 1 has the word's place in the list instead.
func oneOf[T comparable](place *T, spellings []spelling[T]) codec {
	return codec{
		encode: func() any {
			return spellings[slices.IndexFunc(spellings, func(s spelling[T]) bool { return s.value == *place })].word
		},
		decode: func(d *decoder) error {
			token, err := d.Token()
			if err != nil {
				return err
			}
			for i, s := range spellings {
				if token == s.word || token == float64(i) {
					*place = s.value
					return nil
				}
			}
			return fmt.Errorf("unknown value %.40q", fmt.Sprint(token))
		},
	}
}

// message is an error, of which only the text decides anything.
func message(place *error) codec {
	return codec{
		encode: func() any {
			if *place == nil {
				return nil
			}
			return (*place).Error()
		},
		decode: func(d *decoder) error {
			var text string
			err := d.Decode(&text)
			*place = errors.New(text)
			return err
		},
	}
}

// ignored is a field that is read and dropped.
func ignored() any { return new(json.RawMessage) }
