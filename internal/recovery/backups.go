package recovery

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/internal/backup"
)

// StoredBackups are the Backups of a vault, for one host.
type StoredBackups struct {
	Vault *backup.Vault
	Host  *DockerHost

	// An outage is looked at every few seconds, so the last description serves for as long as the same backup is the newest.
	newest   backup.Entry
	manifest *backup.Manifest
}

// choose gives the backups to try, best first.
func (b *StoredBackups) choose(ctx context.Context, swarm, name string) ([]backup.Entry, error) {
	if name != "" {
		all, err := backup.List(ctx, b.Vault.Store, "")
		if err != nil {
			return nil, err
		}
		if at := slices.IndexFunc(all, func(e backup.Entry) bool { return e.Name == name }); at >= 0 {
			return all[at : at+1], nil
		}
		return nil, fmt.Errorf("backup.store has no backup named %q; `nodekeeper backup list` gives the names", name)
	}
	all, err := backup.List(ctx, b.Vault.Store, swarm)
	if err != nil {
		return nil, err
	}
	var swarms []string
	for _, entry := range all {
		if !slices.Contains(swarms, entry.Swarm) {
			swarms = append(swarms, entry.Swarm)
		}
	}
	if len(swarms) > 1 {
		return nil, fmt.Errorf("backup.store holds backups of several swarms (%s); name one backup with --from", strings.Join(swarms, ", "))
	}
	return backup.MisdatedLast(backup.Regular(all), time.Now()), nil
}

// Describe implements Backups.
func (b *StoredBackups) Describe(ctx context.Context, swarm, name string) (*backup.Manifest, error) {
	entries, err := b.choose(ctx, swarm, name)
	if len(entries) == 0 {
		return nil, err
	}
	if entries[0] == b.newest {
		return b.manifest, nil
	}
	fetched, err := b.Vault.FetchFirst(ctx, entries)
	if err != nil {
		return nil, err
	}
	defer fetched.Close()
	b.newest, b.manifest = entries[0], &fetched.Manifest
	return b.manifest, nil
}

// Open implements Backups.
func (b *StoredBackups) Open(ctx context.Context, swarm, name string) (*Copy, error) {
	b.newest = backup.Entry{} // if what opens is not what was described, the next look sees that
	entries, err := b.choose(ctx, swarm, name)
	if len(entries) == 0 {
		return nil, err
	}
	fetched, err := b.Vault.FetchFirst(ctx, entries)
	if err != nil {
		return nil, err
	}
	extract := func(ctx context.Context) error {
		return fetched.Extract(func(archive io.Reader) error { return b.Host.writeFolder(ctx, archive) })
	}
	return &Copy{Name: fetched.Name, Manifest: fetched.Manifest, Skipped: fetched.Skipped, Extract: extract, Close: fetched.Close}, nil
}

// SaveSurvivor implements Backups.
func (b *StoredBackups) SaveSurvivor(ctx context.Context) (string, error) {
	entry, err := b.Vault.TakeFromSurvivor(ctx, b.Host.Docker)
	return entry.Name, err
}
