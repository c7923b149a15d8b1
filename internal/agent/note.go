package agent

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// note is one fact that outlasts a restart: an empty file in the state directory.
// Its name holds the machine's id, so that an image taken from this machine does not pass the fact on.
type note struct {
	path string
	set  bool
}

func readNote(dir, fact, instance string) note {
	path := filepath.Join(dir, fact+"-"+filepath.Base(instance))
	_, err := os.Stat(path)
	return note{path, err == nil}
}

// save changes the note in memory even if the disk refuses.
func (n *note) save(set bool) error {
	if n.set == set {
		return nil
	}
	n.set = set
	if set {
		return errors.Join(os.MkdirAll(filepath.Dir(n.path), 0o700), os.WriteFile(n.path, nil, 0o600))
	}
	if err := os.Remove(n.path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
