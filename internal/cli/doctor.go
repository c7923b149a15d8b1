package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cli/report"
	"github.com/nodekeeper/nodekeeper/internal/doctor"
	"github.com/nodekeeper/nodekeeper/internal/store"
)

func doctorCommand() *cobra.Command {
	return withSession(withDiscoverFlag(withOutputFlag(&cobra.Command{
		Use: "doctor", Short: "Find stuck services, networks and managers, and print the commands that fix them", Args: cobra.NoArgs,
		Long: "Say what is stuck in the swarm, why, and what fixes it. It writes nothing, and exits 3 if it finds\nan error. It needs no cloud; with one it checks more.",
		Example: `  nodekeeper doctor
  nodekeeper doctor -o json | jq '.findings[] | select(.severity == "error")'`,
	})), optionalCloud, func(ctx context.Context, s *session, _ []string) error {
		snapshot, err := s.readForDoctor(ctx)
		if err != nil {
			return err
		}
		s.sayFirst(nil)
		result := doctor.Examine(snapshot)
		switch err := s.show(result, func() { s.out.Findings(result) }); {
		case err != nil:
			return err
		case result.HasErrors():
			return &exitError{code: exitUnmet}
		case result.Incomplete:
			return errors.New("some checks could not read their input")
		default:
			return nil
		}
	})
}

func (s *session) readForDoctor(ctx context.Context) (*doctor.Snapshot, error) {
	tell, stop := report.Progress(s.command.ErrOrStderr())
	defer stop()
	snapshot := s.newSnapshot()
	reconciler := s.reconciler(tell)
	observed, plan, now, err := reconciler.Observe(ctx)
	if errors.Is(err, fleet.ErrNoQuorum) { // that is a finding, and nothing else can be read
		snapshot.Unread[doctor.Nodes], snapshot.Managers = err, s.locateManagers(ctx)
		if s.settings.Backup.Store != "" {
			snapshot.Backups = &doctor.Backups{}
		}
		return snapshot, nil
	}
	if err != nil {
		return nil, err
	}
	snapshot.Plan, snapshot.Now, snapshot.LocalID = plan, now, observed.LocalID
	for _, survey := range observed.Surveys {
		snapshot.Groups = append(snapshot.Groups, survey.Groups...)
	}
	s.hints = s.existingGroups(ctx, snapshot.Groups)
	for i := range plan.Verdicts {
		s.nameUnconfiguredGroup(ctx, &plan.Verdicts[i], snapshot.Groups)
	}
	tell("reading services, tasks and networks")
	s.readCostlyInputs(ctx, snapshot, observed.Autolock)
	snapshot.Scaling, snapshot.Unread[doctor.Scaling] = reconciler.ObserveScaling(ctx, plan, &snapshot.Workload)
	snapshot.Pause, snapshot.Unread[doctor.Pause] = store.ReadPause(ctx, s.swarm, now)
	return snapshot, nil
}

func (s *session) newSnapshot() *doctor.Snapshot {
	return &doctor.Snapshot{
		HasCloud:    len(s.clouds) > 0,
		Settings:    s.settings.Policy,
		Unread:      map[doctor.Input]error{},
		DockerFlags: s.dockerFlags(),
		OwnCommand:  s.ownCommand,
	}
}

// readCostlyInputs adds what a pass does not read.
func (s *session) readCostlyInputs(ctx context.Context, snapshot *doctor.Snapshot, autolock bool) {
	snapshot.Read(ctx, s.swarm)
	snapshot.ReadFaults(ctx, s.swarm)
	snapshot.Backups = s.examineBackups(ctx, autolock)
}
