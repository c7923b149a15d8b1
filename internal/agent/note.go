package agent

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// note is one fact that outlasts a restart: a file in the state directory that holds the time.
// Its name holds the id of the machine, engine or node, so that an image taken from this machine does not pass the fact on.
type note struct {
	path  string
	set   bool
	since time.Time
}

func readNote(dir, fact, id string) note {
	n := note{path: filepath.Join(dir, fact+"-"+filepath.Base(id))}
	text, err := os.ReadFile(n.path)
	n.set = err == nil
	_ = n.since.UnmarshalText(text) // a note with no time is an old one
	return n
}

// save changes the note in memory even if the disk refuses.
func (n *note) save(set bool) error {
	if n.set == set {
		return nil
	}
	n.set, n.since = set, time.Now()
	if set {
		return errors.Join(os.MkdirAll(filepath.Dir(n.path), 0o700), os.WriteFile(n.path, []byte(n.since.Format(time.RFC3339)), 0o600))
	}
	if err := os.Remove(n.path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
