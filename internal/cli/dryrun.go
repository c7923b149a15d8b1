package cli

import (
	"fmt"

	"github.com/nodekeeper/nodekeeper/internal/gate"
	"github.com/nodekeeper/nodekeeper/internal/store"
)

const flagDryRun = "dry-run"

// applyDryRunSetting keeps every command that changes the swarm from writing while service.dry_run is true.
// It goes by the command's group in the help, so a new command is covered with no code of its own.
func (s *session) applyDryRunSetting() error {
	if s.command.GroupID != groupWriting || !s.settings.Service.DryRun {
		return nil
	}
	flags := s.command.Flags()
	if flags.Changed(flagDryRun) {
		return nil // a flag overrides a setting
	}
	setting := fmt.Sprintf("service.dry_run is true (%s)", s.settings.DryRunSource())
	if s.isService() || s.command.Name() == "cleanup" {
		s.warn(setting + ", so nothing is written")
		return flags.Set(flagDryRun, "true")
	}
	// The other commands are orders, and exit 0 would say that the order was carried out.
	// A script would then delete the machine of a node that `retire` has not drained.
	return fmt.Errorf("%s, so nothing was changed; to override it once, set NODEKEEPER_SERVICE_DRY_RUN=false", setting)
}

// records gives raft's store for a command's own notes, such as the pause and the events.
func (s *session) records() store.Records {
	through := &gate.Gate{DryRun: s.settings.Service.DryRun}
	return through.Records(s.swarm, gate.Write{Kind: gate.Bookkeeping})
}
