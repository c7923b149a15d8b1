package cli

import (
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodekeeper/nodekeeper/internal/cli/report"
	"github.com/nodekeeper/nodekeeper/internal/store"
)

func eventsCommand() *cobra.Command {
	return withSession(withSinceFlag(withOutputFlag(&cobra.Command{
		Use: "events [NODE]", Short: "List what happened, oldest first: removals, drains, holds, errors and pauses", Args: cobra.MaximumNArgs(1),
		Example: `  nodekeeper events --since 12h
  nodekeeper events agents000002 -o json`,
	})), noCloud, func(ctx context.Context, s *session, args []string) error {
		start, err := s.since(ctx)
		if err != nil {
			return err
		}
		events, readErr := store.Events(ctx, s.swarm)
		if readErr != nil && len(events) == 0 {
			return readErr
		}
		events = slices.DeleteFunc(events, func(e store.Event) bool {
			aboutAnother := len(args) > 0 && !goesBy(args[0], e.ID, e.Subject)
			return aboutAnother || e.Time.Before(start)
		})
		return s.showAfter(readErr, map[string][]store.Event{"events": events}, func() {
			if len(events) == 0 {
				s.out.Say("No event is on record%s.", report.Since(start))
			}
			s.out.Events(events)
		})
	})
}

func withSinceFlag(command *cobra.Command) *cobra.Command {
	command.Flags().Var(new(span), "since", "list only entries newer than this (default: all)")
	return command
}

// since gives the time that --since reaches back to, on the engine's clock. Without the flag it is zero.
func (s *session) since(ctx context.Context) (time.Time, error) {
	flag := s.command.Flags().Lookup("since")
	length, _ := flag.Value.(*span) // withSinceFlag made it
	switch {
	case !flag.Changed:
		return time.Time{}, nil
	case *length == 0:
		return time.Time{}, exit(exitUsage, "--since must be longer than zero; leave it out to list all that is kept")
	}
	engine, err := s.swarm.Engine(ctx)
	return engine.Time.Add(-time.Duration(*length)), err
}

// record adds a command's own deeds to the events. They have been done, so a failure here is only a warning.
func (s *session) record(ctx context.Context, events ...store.Event) {
	// It outlasts a Ctrl-C, but not the 20 s for which a swarm with no leader holds a request.
	const patience = 5 * time.Second
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	if err := store.AddEvents(ctx, s.records(), events...); err != nil {
		s.warn("`nodekeeper events` will not show this: " + err.Error())
	}
}
