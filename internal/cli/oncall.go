package cli

import (
	"context"
	"errors"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/policy"
)

func pauseCommand() *cobra.Command {
	var length span
	var reason string
	command := &cobra.Command{
		Use: "pause", Short: "Stop nodekeeper from changing nodes, machines and services, in the whole swarm", Args: cobra.NoArgs,
		Example: `  nodekeeper pause
  nodekeeper pause --for 2h --reason "moving disks"`,
	}
	command.Flags().Var(&length, "for", "resume automatically after this long (default: stay paused until resume)")
	command.Flags().StringVar(&reason, "reason", "", "`text` that status, events and the web page show")
	return withSession(command, noCloud, func(ctx context.Context, s *session, _ []string) error {
		if command.Flags().Changed("for") && length == 0 {
			return exit(exitUsage, "--for must be longer than zero; leave it out to pause until resume")
		}
		const longestReason = 500
		if len(reason) > longestReason || !utf8.ValidString(reason) {
			return exit(exitUsage, "--reason must be UTF-8 text of at most %d bytes", longestReason)
		}
		engine, err := s.swarm.Engine(ctx)
		if err != nil {
			return err
		}
		pause, end := fleet.Pause{By: s.identity(), Since: engine.Time, Reason: reason}, "`nodekeeper resume`"
		if length > 0 {
			pause.Until = engine.Time.Add(time.Duration(length))
			end = pause.Until.UTC().Format(time.RFC3339)
		}
		if err := store.WritePause(ctx, s.records(), pause); err != nil {
			return err
		}
		s.record(ctx, store.Event{Time: engine.Time, Type: "paused", Message: "paused by " + pause.By + " until " + end, Reason: reason, By: pause.By})
		time.Sleep(store.PauseDelay) // so that what it says next is true
		s.out.Say("Paused until %s. No node is removed, drained, repaired, promoted or labelled, and no hook is completed. Hooks still get their heartbeats.", end)
		return nil
	})
}

func resumeCommand() *cobra.Command {
	return withSession(&cobra.Command{
		Use: "resume", Short: "End a pause, and allow promotions again after one has failed", Example: "  nodekeeper plan      # what will be done\n  nodekeeper resume", Args: cobra.NoArgs,
	}, noCloud, func(ctx context.Context, s *session, _ []string) error {
		engine, err := s.swarm.Engine(ctx)
		if err != nil {
			return err
		}
		switch wasPaused, err := store.Resume(ctx, s.records()); {
		case err != nil:
			return err
		case wasPaused:
			s.record(ctx, store.Event{Time: engine.Time, Type: "resumed", Message: "resumed by " + s.identity(), By: s.identity()})
			s.out.Say("Resumed. The service, or the next cleanup, now does whatever is due.")
		default:
			s.out.Say("It was not paused.")
		}
		return errors.Join(s.allowPromotions(ctx), s.endHoldAfterRestore(ctx, engine.Time))
	})
}

// allowPromotions forgets a promotion that has failed. One that is still under way stays on record.
func (s *session) allowPromotions(ctx context.Context) error {
	promotion, err := store.ReadPromotion(ctx, s.swarm)
	if promotion == nil {
		return err
	}
	engine, err := s.swarm.Engine(ctx)
	if err != nil || engine.Time.Sub(promotion.Started) < policy.PromotionTime {
		return err
	}
	if err := promotion.Forget(ctx, s.records()); err != nil {
		return err
	}
	s.out.Say("Promotions were stopped because the promotion of %s did not finish. They are allowed again.", promotion.Hostname)
	return nil
}

func (s *session) endHoldAfterRestore(ctx context.Context, now time.Time) error {
	recovery, err := store.ReadRecovery(ctx, s.swarm)
	if !now.Before(recovery.HeldUntil) {
		return err
	}
	recovery.HeldUntil = time.Time{}
	if err := store.WriteRecovery(ctx, s.swarm, recovery); err != nil {
		return err
	}
	s.out.Say("Failed nodes were held because the swarm was restored from a backup. They are now dealt with as usual.")
	return nil
}
