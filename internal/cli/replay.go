package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/nodekeeper/nodekeeper/internal/cli/config"
	"github.com/nodekeeper/nodekeeper/internal/cli/report"
	"github.com/nodekeeper/nodekeeper/internal/cli/saved"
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
	if s.saved, err = saved.Read(s.command.Context(), path); err == nil {
		s.settings, err = config.LoadSaved(s.command.Flags(), s.saved.Settings)
	}
	if err != nil {
		return fmt.Errorf("saved plan %q: %w", path, err)
	}
	return nil
}

// dryRun judges the swarm, or the saved plan if there is one.
func (s *session) dryRun(ctx context.Context) (*reconcile.Report, error) {
	if s.saved != nil {
		return reconcile.Replay(ctx, s.saved.Swarm, s.settings.Policy), nil
	}
	return s.reconcile(func(r *reconcile.Reconciler) (*reconcile.Report, error) {
		return r.Pass(ctx, reconcile.Options{DryRun: true})
	})
}

// save writes a saved plan, and judges that. So what the user sees is what whoever gets the file will see.
func (s *session) save(ctx context.Context, path string) (*reconcile.Report, error) {
	if path == "" {
		return nil, exit(exitUsage, "--save is empty; name a file")
	}
	plan, err := s.capture(ctx)
	if err != nil {
		return nil, err
	}
	if plan, err = plan.Write(ctx, path); err != nil {
		return nil, fmt.Errorf("save the plan: %w", err)
	}
	return reconcile.Replay(ctx, plan.Swarm, s.settings.Policy), nil
}

func (s *session) capture(ctx context.Context) (plan *saved.Plan, err error) {
	tell, stop := report.Progress(s.command.ErrOrStderr())
	defer stop()
	plan = &saved.Plan{Version: currentVersion(), Settings: s.settings.Deciding()}
	widest := s.settings.Policy
	widest.Claims = saved.AnyClaim
	plan.Swarm, err = reconcile.New(reconcile.Config{Swarm: s.swarm, Providers: s.clouds, Settings: widest, Progress: tell}).Capture(ctx)
	if err != nil {
		return nil, err
	}
	plan.History, _ = store.History(ctx, s.swarm) // the capture has read it too, and has any error
	return plan, ctx.Err()
}
