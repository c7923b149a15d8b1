package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"
)

// fetchTimeout keeps a download that has stalled from holding up every later backup, or a recovery.
const fetchTimeout = 2 * time.Minute

// Backup is one that has been downloaded, and checked from its first byte to its last. Close it.
type Backup struct {
	Name     string
	Manifest Manifest
	// Skipped says what is wrong with each newer backup that could not be used.
	Skipped []string

	key    *Key
	sealed *spool
}

// Fetch downloads a backup and checks it. An error matches ErrUnusable only if the fault is the backup's or the key's, and not the store's.
func (v *Vault) Fetch(ctx context.Context, entry Entry) (*Backup, error) {
	key, err := v.Key(ctx)
	if err != nil {
		return nil, err
	}
	return v.fetch(ctx, entry, key)
}

func (v *Vault) fetch(ctx context.Context, entry Entry, key *Key) (*Backup, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	sealed, err := newSpool(func(out io.Writer) error {
		object, err := v.Store.Open(ctx, entry.Name)
		if err != nil {
			return err
		}
		defer object.Close()
		_, err = io.Copy(out, object)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("read %s from backup.store: %w", entry.Name, err)
	}
	manifest, err := checkSealed(sealed.reader(), key, entry.Swarm)
	if err == nil {
		return &Backup{Name: entry.Name, Manifest: *manifest, key: key, sealed: sealed}, nil
	}
	sealed.close()
	if errors.Is(err, errNewerFormat) { // it is sound, so taking an older one in its place would lose changes for nothing
		return nil, fmt.Errorf("backup %s: %w", entry.Name, err)
	}
	return nil, fmt.Errorf("backup %s %w: %w", entry.Name, ErrUnusable, err)
}

func checkSealed(sealed io.Reader, key *Key, swarm string) (*Manifest, error) {
	o, err := unseal(sealed, key)
	if err != nil {
		return nil, err
	}
	if o.Swarm != swarm {
		return nil, fmt.Errorf("it is a backup of another swarm, %s", o.Swarm)
	}
	return &o.Manifest, o.check()
}

// FetchFirst gives the first of one or more backups that can be used. If none can, the error is that of the first.
func (v *Vault) FetchFirst(ctx context.Context, entries []Entry) (*Backup, error) {
	key, err := v.Key(ctx)
	if err != nil {
		return nil, err
	}
	var skipped []string
	var firstErr error
	for _, entry := range entries {
		fetched, err := v.fetch(ctx, entry, key)
		if err == nil {
			fetched.Skipped = skipped
			return fetched, nil
		}
		// A key that is out of date opens only old backups, while the newer ones are sound.
		if !errors.Is(err, ErrUnusable) || errors.Is(err, errWrongKey) {
			return nil, err
		}
		if skipped = append(skipped, err.Error()); firstErr == nil {
			firstErr = err
		}
	}
	return nil, firstErr
}

// Extract hands over the tar that restores the backup into an engine's swarm folder.
func (b *Backup) Extract(write func(archive io.Reader) error) error {
	o, err := unseal(b.sealed.reader(), b.key)
	if err != nil {
		return err
	}
	reader, writer := io.Pipe()
	extracted := make(chan error, 1)
	go func() {
		err := o.extract(writer)
		writer.CloseWithError(err)
		extracted <- err
	}()
	err = write(reader)
	_ = reader.Close()
	// A reader of a tar may stop at its end mark, before the padding.
	if extractErr := <-extracted; !errors.Is(extractErr, io.ErrClosedPipe) {
		return errors.Join(err, extractErr)
	}
	return err
}

// Close frees the temporary file.
func (b *Backup) Close() { b.sealed.close() }
