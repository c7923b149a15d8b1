// Package backup takes encrypted copies of a manager's swarm folder, keeps them in a store, and opens them again.
// A copy holds the raft key, and so every secret of the swarm. No plain byte of it is written anywhere but back into an engine.
package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// Store is a bucket, a container or a folder. Its objects never change.
type Store interface {
	// List gives the objects whose names start with the prefix.
	List(ctx context.Context, prefix string) ([]fleet.Object, error)
	// Open gives fleet.ErrNotFound if there is no such object.
	Open(ctx context.Context, name string) (io.ReadCloser, error)
	// Create writes an object whole or not at all. If the name is taken, it changes nothing and gives fleet.ErrExists.
	Create(ctx context.Context, name string, body io.ReadSeeker) error
	// Delete succeeds also if there is no such object.
	Delete(ctx context.Context, name string) error
}

// Folder is a Store on a file system. The folder must exist, so that a share which is not mounted is an error, and not an empty store.
type Folder string

// unfinished starts the name of a file that is being written.
const unfinished = ".unfinished-"

// List implements Store.
func (f Folder) List(_ context.Context, prefix string) (objects []fleet.Object, err error) {
	root, err := os.OpenRoot(string(f))
	if err != nil {
		return nil, err
	}
	defer root.Close()
	err = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case name == "lost+found": // a file system's own, which only root may read
			return fs.SkipDir
		case err != nil:
			return err
		case !entry.Type().IsRegular(), !strings.HasPrefix(name, prefix), strings.HasPrefix(entry.Name(), unfinished):
			return nil
		}
		info, err := entry.Info()
		if errors.Is(err, fs.ErrNotExist) { // it has just been deleted
			return nil
		}
		if err == nil {
			objects = append(objects, fleet.Object{Name: name, Bytes: info.Size()})
		}
		return err
	})
	return objects, err
}

// Open implements Store.
func (f Folder) Open(_ context.Context, name string) (io.ReadCloser, error) {
	root, err := os.OpenRoot(string(f))
	if err != nil {
		return nil, err
	}
	defer root.Close()
	file, err := root.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fleet.ErrNotFound
	}
	if err != nil {
		return nil, err
	}
	return file, nil
}

// Create writes a file under another name, and then links it. Unlike a rename, a link fails if the name is taken, on NFS too.
func (f Folder) Create(_ context.Context, name string, body io.ReadSeeker) error {
	root, err := os.OpenRoot(string(f))
	if err != nil {
		return err
	}
	defer root.Close()
	if err := root.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(string(f), unfinished)
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = io.Copy(file, body)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	err = root.Link(filepath.Base(file.Name()), name)
	if errors.Is(err, fs.ErrExist) {
		return fleet.ErrExists
	}
	if err != nil {
		return err
	}
	return syncFolder(root, filepath.Dir(name))
}

// syncFolder makes a new name outlast a power cut.
func syncFolder(root *os.Root, name string) error {
	folder, err := root.Open(name)
	if err != nil {
		return err
	}
	defer folder.Close()
	if err := folder.Sync(); err != nil {
		return fmt.Errorf("flush %s: %w", name, err)
	}
	return nil
}

// Delete implements Store.
func (f Folder) Delete(_ context.Context, name string) error {
	root, err := os.OpenRoot(string(f))
	if err != nil {
		return err
	}
	defer root.Close()
	if err := root.Remove(name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
