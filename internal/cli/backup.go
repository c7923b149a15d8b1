package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodekeeper/nodekeeper/internal/backup"
	"github.com/nodekeeper/nodekeeper/internal/cli/report"
	"github.com/nodekeeper/nodekeeper/internal/daemon"
	"github.com/nodekeeper/nodekeeper/internal/doctor"
	"github.com/nodekeeper/nodekeeper/internal/gate"
	"github.com/nodekeeper/nodekeeper/internal/recovery"
	"github.com/nodekeeper/nodekeeper/providers/aws"
	"github.com/nodekeeper/nodekeeper/providers/azure"
)

// storePatience is how long a command waits for a listing of the store.
const storePatience = 30 * time.Second

func backupCommand() *cobra.Command {
	command := withSession(withOutputFlag(&cobra.Command{
		Use: "backup", Short: "Take an encrypted backup of the swarm now", Args: cobra.NoArgs,
		Long: `Copy a manager's swarm folder through the Docker API, encrypt it, and write it to backup.store.
Nothing is stopped, and no older backup is deleted. The service takes backups by itself once backup.store is set.`,
		Example: `  nodekeeper backup
  nodekeeper backup list`,
	}), noCloud, func(ctx context.Context, s *session, _ []string) error {
		vault, err := s.openVault(ctx)
		if err != nil {
			return err
		}
		if err := s.swarm.RemoveLeftovers(ctx); err != nil {
			return err
		}
		entry, err := vault.gated(&gate.Gate{}, gate.KeepAlive).Take(ctx, recovery.Guarded{Client: s.swarm})
		if err != nil {
			return err
		}
		return s.show(entry, func() { s.out.Say("Took the backup %s (%s), and read it back.", entry.Name, report.Size(entry.Bytes)) })
	})
	command.AddCommand(backupListCommand())
	return command
}

func backupListCommand() *cobra.Command {
	return withSession(withOutputFlag(&cobra.Command{
		Use: "list", Short: "List the backups in backup.store, newest first", Example: "  nodekeeper backup list -o json", Args: cobra.NoArgs,
	}), noCloud, func(ctx context.Context, s *session, _ []string) error {
		entries, err := s.listBackups(ctx, "")
		if err != nil {
			return err
		}
		return s.show(map[string][]backup.Entry{"backups": entries}, func() { s.out.Backups(entries, time.Now()) })
	})
}

// openedVault is the store and the key of the settings, before any gate.
type openedVault struct {
	store backup.Store
	key   func(filler *gate.Gate) backup.KeySource
}

// gated never fills an empty secret with a key. Only the lease holder does, so that two keys are never made at once.
func (v *openedVault) gated(g *gate.Gate, kind gate.Kind) *backup.Vault {
	return &backup.Vault{Store: backup.Gated(v.store, g, kind), Key: v.key(nil)}
}

// openVault sends no request.
func (s *session) openVault(ctx context.Context) (*openedVault, error) {
	set := &s.settings.Backup
	if set.Store == "" {
		return nil, exit(exitUsage, "backup.store is not set; give a bucket, a container or a folder, and backup.key_file or backup.key_secret")
	}
	store, err := s.openStore(ctx)
	if err != nil {
		return nil, exitWith(exitUsage, err)
	}
	if set.KeyFile != "" {
		return &openedVault{store, func(*gate.Gate) backup.KeySource { return backup.KeyFile(set.KeyFile) }}, nil
	}
	secret, err := s.openNamedSecret(ctx, set.KeySecret, s.settings.AWS.Region)
	if err != nil {
		return nil, exitWith(exitUsage, err)
	}
	return &openedVault{store, func(filler *gate.Gate) backup.KeySource { return backup.KeySecret(set.KeySecret, secret, filler) }}, nil
}

func (s *session) openStore(ctx context.Context) (backup.Store, error) {
	switch set := &s.settings.Backup; {
	case set.InS3():
		return aws.NewBucket(ctx, set.Store, s.settings.AWS.Region)
	case set.InBlobStorage():
		return azure.NewContainer(set.Store, s.settings.Azure.Cloud)
	default:
		return backup.Folder(set.Store), nil
	}
}

func (s *session) listBackups(ctx context.Context, swarm string) ([]backup.Entry, error) {
	vault, err := s.openVault(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, storePatience)
	defer cancel()
	return backup.List(ctx, vault.store, swarm)
}

// backupStatus gives nil if backups are off.
func (s *session) backupStatus(ctx context.Context) (*report.BackupStatus, error) {
	if s.settings.Backup.Store == "" {
		return nil, nil //nolint:nilnil // backups are off unless asked for, and that is no error
	}
	info, err := s.swarm.JoinInfo(ctx)
	if err != nil {
		return nil, err
	}
	entries, err := s.listBackups(ctx, info.ClusterID)
	if err != nil {
		return nil, err
	}
	status := &report.BackupStatus{Store: s.settings.Backup.Store}
	if entries = backup.Regular(entries); len(entries) > 0 {
		status.Last = &entries[0]
	}
	return status, nil
}

// serviceBackups gives nil if backups are off.
func (s *session) serviceBackups(ctx context.Context) (*daemon.Backups, error) {
	set := &s.settings.Backup
	if set.Store == "" {
		return nil, nil //nolint:nilnil // backups are off unless asked for, and that is no error
	}
	opened, err := s.openVault(ctx)
	if err != nil {
		return nil, err
	}
	vault := func(g *gate.Gate) *backup.Vault {
		vault := opened.gated(g, gate.KeepAlive)
		vault.Key = opened.key(g)
		return vault
	}
	return &daemon.Backups{Swarm: recovery.Guarded{Client: s.swarm}, Interval: set.Interval, Keep: set.Keep, Vault: vault}, nil
}

// examineBackups gives nil if backups are off.
func (s *session) examineBackups(ctx context.Context, autolock bool) *doctor.Backups {
	if s.settings.Backup.Store == "" {
		return nil
	}
	backups := &doctor.Backups{Interval: s.settings.Backup.Interval, Autolock: autolock}
	status, err := s.backupStatus(ctx)
	if err != nil {
		backups.Err = err
		return backups
	}
	if status.Last != nil {
		backups.Last = status.Last.Taken
	}
	vault, err := s.openVault(ctx)
	if err == nil {
		_, err = vault.key(nil)(ctx)
	}
	backups.Err = err
	return backups
}
