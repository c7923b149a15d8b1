package cli

import (
	"context"
	"errors"
	"time"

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
	snapshot := &doctor.Snapshot{HasCloud: len(s.clouds) > 0, Settings: s.settings.Policy, OwnCommand: s.ownCommand, Unread: map[doctor.Input]error{}}
	snapshot.DockerFlags = s.dockerFlags()
	reconciler := s.reconciler(tell)
	observed, plan, now, err := reconciler.Observe(ctx)
	if errors.Is(err, fleet.ErrNoQuorum) { // that is a finding, and nothing else can be read
		snapshot.Unread[doctor.Nodes], snapshot.Managers = err, s.locateManagers(ctx)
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
	snapshot.Workload.Services, snapshot.Unread[doctor.Services] = s.swarm.Services(ctx)
	snapshot.Workload.Tasks, snapshot.Unread[doctor.Tasks] = s.swarm.Tasks(ctx, fleet.TaskFilter{})
	snapshot.ImageVolumes = s.imageVolumes(ctx, snapshot.Workload.Services)
	snapshot.Scaling, snapshot.Unread[doctor.Scaling] = reconciler.ObserveScaling(ctx, plan, &snapshot.Workload)
	snapshot.Networks, snapshot.Unread[doctor.Networks] = s.swarm.Networks(ctx)
	snapshot.Volumes, snapshot.Unread[doctor.Volumes] = s.swarm.Volumes(ctx)
	snapshot.History, snapshot.Unread[doctor.History] = store.History(ctx, s.swarm)
	snapshot.Pause, snapshot.Unread[doctor.Pause] = store.ReadPause(ctx, s.swarm, now)
	return snapshot, nil
}

// imageVolumes leaves out an image that cannot be inspected. That is no error: a manager has only the images that it has run.
func (s *session) imageVolumes(ctx context.Context, services []fleet.Service) map[string][]string {
	const patience = 10 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	images := map[string]bool{}
	for i := range services {
		images[services[i].Details.Image] = true
	}
	volumes := map[string][]string{}
	for image := range images {
		if paths, err := s.swarm.ImageVolumes(ctx, image); err == nil {
			volumes[image] = paths
		}
	}
	return volumes
}
