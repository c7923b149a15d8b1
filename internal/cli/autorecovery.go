package cli

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/agent"
	"github.com/nodekeeper/nodekeeper/internal/daemon"
	"github.com/nodekeeper/nodekeeper/internal/gate"
	"github.com/nodekeeper/nodekeeper/internal/recovery"
)

// recoverAutomatically gives the agent's machine its part in a recovery, if recovery.auto is set.
func (s *session) recoverAutomatically(ctx context.Context, running *agent.Agent) error {
	if !s.settings.Recovery.Auto {
		return nil
	}
	report, err := s.recoveryReporter(ctx, running.Log)
	if err != nil {
		return exitWith(exitUsage, err)
	}
	running.Identify = func(ctx context.Context) (*agent.Machine, error) {
		machine, err := s.identifyMachine(ctx)
		if err != nil {
			return nil, err
		}
		s.clouds = nil // from a try that failed
		if err := s.openClouds(ctx); err != nil {
			return nil, err
		}
		g := &gate.Gate{DryRun: running.DryRun}
		order := recovery.Order{ByAgent: true, After: s.settings.Recovery.After, Advertise: netip.AddrPortFrom(machine.Address, fleet.RaftPort)}
		r, err := s.newRecoverer(ctx, order, func(context.Context) (string, error) { return machine.ID, nil }, g)
		if err != nil {
			return nil, err
		}
		r.Report = report
		machine.Recovery = &agent.Recovery{Watch: r.Watch, DemoteRestored: s.dockerHost(g).DemoteRestored}
		return machine, nil
	}
	return nil
}

// recoveryReporter sends each step to the log and the webhook. No service runs that could, while the swarm has no leader.
func (s *session) recoveryReporter(ctx context.Context, log *slog.Logger) (func(kind, message string), error) {
	address, err := s.settings.Notify.WebhookURL()
	if err != nil {
		return nil, err
	}
	var webhook *daemon.Webhook
	if address != "" {
		webhook = daemon.NewWebhook(address, s.settings.Notify.Slack, log, daemon.NewMetrics(currentVersion()))
		go webhook.Run(ctx)
	}
	return func(kind, message string) {
		event := daemon.Event{Type: kind, Message: message, Level: slog.LevelWarn}
		log.LogAttrs(ctx, event.Level, event.Message, event.Attrs()...)
		if webhook != nil {
			webhook.Send(daemon.Message{Name: s.settings.Policy.Owner, Sender: s.identity(), Time: time.Now().UTC(), Events: []daemon.Event{event}})
		}
	}, nil
}

// refusePromotion is for every command but the service. A second writer of the join record could take a candidate out of it again.
func refusePromotion(context.Context, *fleet.Node) error {
	return errors.New("with recovery.auto only `nodekeeper run` promotes, since it must list the node in the join record first")
}
