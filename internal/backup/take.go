package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// mostCopies is how often a copy is tried while the engine rotates its files under it.
const mostCopies = 3

// Manager is the engine that a backup is taken from.
type Manager interface {
	Engine(ctx context.Context) (fleet.Engine, error)
	Nodes(ctx context.Context) ([]fleet.Node, error)
	CopyFolder(ctx context.Context, read func(fleet.SwarmFolder, io.Reader) error) error
}

// Vault is a store and the key to its backups.
type Vault struct {
	Store Store
	Key   KeySource
}

// Take backs up a manager that has a leader.
func (v *Vault) Take(ctx context.Context, manager Manager) (Entry, error) {
	engine, err := manager.Engine(ctx)
	if err != nil {
		return Entry{}, err
	}
	nodes, err := manager.Nodes(ctx)
	if err != nil {
		return Entry{}, err
	}
	return v.save(ctx, manager, Manifest{Taken: engine.Time, Engine: engine.Version, Nodes: describeNodes(nodes)})
}

// TakeFromSurvivor backs up a manager that has no leader, before a recovery changes its files.
func (v *Vault) TakeFromSurvivor(ctx context.Context, manager Manager) (Entry, error) {
	return v.save(ctx, manager, Manifest{Taken: time.Now()})
}

func (v *Vault) save(ctx context.Context, manager Manager, manifest Manifest) (Entry, error) {
	key, err := v.Key(ctx)
	if err != nil {
		return Entry{}, err
	}
	manifest.Format = format
	manifest.Taken = manifest.Taken.UTC().Truncate(time.Millisecond)
	sealed, err := copyFolder(ctx, manager, key, &manifest)
	if err != nil {
		return Entry{}, err
	}
	defer sealed.close()
	entry := Entry{Swarm: manifest.Swarm, Taken: manifest.Taken, Bytes: sealed.size}
	if len(manifest.Nodes) == 0 {
		entry.Survivor = manifest.Node
	}
	entry.Name = entry.makeName()
	// A retry after a lost answer meets its own object. The reading back shows whether that is whole.
	if err := v.Store.Create(ctx, entry.Name, sealed.reader()); err != nil && !errors.Is(err, fleet.ErrExists) {
		return Entry{}, fmt.Errorf("write %s to backup.store: %w", entry.Name, err)
	}
	stored, err := v.Fetch(ctx, entry)
	if err != nil {
		return Entry{}, fmt.Errorf("read the new backup back: %w", err)
	}
	stored.Close()
	return entry, nil
}

func copyFolder(ctx context.Context, manager Manager, key *Key, manifest *Manifest) (sealed *spool, err error) {
	for range mostCopies {
		sealed, err = newSpool(func(out io.Writer) error {
			return manager.CopyFolder(ctx, func(folder fleet.SwarmFolder, files io.Reader) error {
				if !folder.HasRaft {
					return fleet.ErrNotManager
				}
				manifest.Swarm = folder.ClusterID
				manifest.Node = folder.NodeID
				manifest.Autolock = folder.Autolock
				return seal(out, key, manifest, files)
			})
		})
		if !errors.Is(err, fleet.ErrConflict) {
			return sealed, err
		}
	}
	return nil, fmt.Errorf("the engine rotated its snapshot or its log during each of %d copies; try again", mostCopies)
}

// Prune deletes the old backups of the swarm of one that Take has just given, and so read back.
func (v *Vault) Prune(ctx context.Context, newest Entry, keep time.Duration) error {
	entries, err := List(ctx, v.Store, newest.Swarm)
	if err != nil {
		return err
	}
	for _, entry := range expired(entries, newest.Taken, keep) {
		if err := v.Store.Delete(ctx, entry.Name); err != nil {
			return fmt.Errorf("delete the old backup %s: %w", entry.Name, err)
		}
	}
	return nil
}
