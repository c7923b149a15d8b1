package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/nodekeeper/nodekeeper/internal/cli/config"
	"github.com/nodekeeper/nodekeeper/internal/cli/report"
	"github.com/nodekeeper/nodekeeper/internal/cli/saved"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

const flagFrom, flagSave = "from", "save"

func withFromFlag(command *cobra.Command) *cobra.Command {
	command.Flags().String(flagFrom, "", "read the swarm and the cloud from this `file`, written by plan --save")
	return command
}

// openSaved makes the session one on a saved plan.
func (s *session) openSaved(path string) (err error) {
	s.command.Flags().Visit(func(flag *pflag.Flag) {
		if !slices.Contains([]string{flagFrom, "output", "grace", "claim"}, flag.Name) {
			err = fmt.Errorf("--%s cannot go with --from, which reads only its file", flag.Name)
		}
	})
	if err != nil {
		return err
	}
	if s.saved, err = saved.Read(path); err == nil {
		s.settings, err = config.LoadSaved(s.command.Flags(), s.saved.Settings)
	}
	if err == nil {
		_, err = s.replayProviders(s.saved)
	}
	if err != nil {
		return fmt.Errorf("saved plan %q: %w", path, err)
	}
	return nil
}

// dryRun judges the swarm, or the saved plan if there is one.
func (s *session) dryRun(ctx context.Context) (*reconcile.Report, error) {
	if s.saved != nil {
		return s.replay(ctx, s.saved)
	}
	return s.reconcile(func(r *reconcile.Reconciler) (*reconcile.Report, error) {
		return r.Pass(ctx, reconcile.Options{DryRun: true})
	})
}

func (s *session) replay(ctx context.Context, plan *saved.Plan) (*reconcile.Report, error) {
	providers, err := s.replayProviders(plan)
	if err != nil {
		return nil, err
	}
	return reconcile.New(reconcile.Config{Providers: providers, Settings: s.settings.Policy}).Replay(ctx, plan.Swarm)
}

func (s *session) replayProviders(plan *saved.Plan) (providers []reconcile.Provider, err error) {
	for _, name := range slices.Sorted(maps.Keys(plan.Clouds)) {
		if _, known := openers[name]; !known || plan.Clouds[name] == nil {
			return nil, fmt.Errorf("its reading of the cloud %.40q is damaged, or needs a newer nodekeeper", name)
		}
	}
	for _, known := range cloud.Registry {
		if tape := plan.Clouds[known.Name]; tape != nil {
			provider, err := openers[known.Name].replay(tape, s.settings.Claims)
			if err != nil {
				return nil, err
			}
			providers = append(providers, provider)
		}
	}
	return providers, nil
}

// save writes a saved plan, and judges that. So what the user sees is what whoever gets the file will see.
func (s *session) save(ctx context.Context, path string) (*reconcile.Report, error) {
	if path == "" {
		return nil, exit(exitUsage, "--save is empty; name a file")
	}
	plan, err := s.capture(ctx)
	if err == nil {
		err = plan.Write(path)
	}
	if err != nil {
		return nil, err
	}
	return s.replay(ctx, plan)
}

func (s *session) capture(ctx context.Context) (plan *saved.Plan, err error) {
	tell, stop := report.Progress(s.command.ErrOrStderr())
	defer stop()
	plan = &saved.Plan{Version: currentVersion(), Settings: s.settings.Deciding(), Clouds: map[string]*cloud.Tape{}}
	recorders := func(claims []string) (providers []reconcile.Provider) {
		for _, live := range s.clouds {
			plan.Clouds[live.Name()] = cmp.Or(plan.Clouds[live.Name()], &cloud.Tape{})
			providers = append(providers, openers[live.Name()].record(live, plan.Clouds[live.Name()], claims))
		}
		return providers
	}
	plan.Swarm, err = reconcile.New(reconcile.Config{Swarm: s.swarm, Providers: recorders(s.settings.Claims), Settings: s.settings.Policy, Progress: tell}).Capture(ctx)
	if err != nil {
		return nil, err
	}
	// A claim can call for more reads. Making those of the widest one lets the replay take any --claim.
	// Making a recorder also notes the cloud's time, which is now known from its answers, and is that of the capture.
	for _, provider := range recorders([]string{"*"}) {
		provider.Survey(ctx, plan.Swarm.Snapshot.Nodes, func() time.Time { return plan.Swarm.Time })
	}
	plan.History, _ = store.History(ctx, s.swarm) // the capture has read it too, and has any error
	return plan, ctx.Err()
}
