package cli

import (
	"context"
	"fmt"
	"log/slog"
	"net"

	"github.com/spf13/cobra"

	"github.com/nodekeeper/nodekeeper/internal/cli/report"
	"github.com/nodekeeper/nodekeeper/internal/daemon"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

func runCommand() *cobra.Command {
	var dryRun bool
	command := &cobra.Command{
		Use: "run", Short: "Run as a service that drains, removes and promotes nodes; run it on every manager", Args: cobra.NoArgs,
		Long: "Run as a service that removes dead nodes, drains nodes whose VMs are about to go, and promotes\nnew managers if managers.groups is set. Run it on every manager: one copy acts, and the others stand by.\nWith no cloud set it removes no Down node, but still reports trouble and rolls back stuck updates.",
		Example: `  nodekeeper run
  nodekeeper run --dry-run --aws-region eu-west-1 --aws-tag Swarm=prod`,
	}
	command.Flags().BoolVar(&dryRun, flagDryRun, false, "report, serve metrics and notify, but write nothing and take no lease")
	return withSession(command, optionalCloud, func(ctx context.Context, s *session, _ []string) error {
		service := &s.settings.Service
		d := &daemon.Daemon{
			Name: s.settings.Policy.Owner, Identity: s.identity(), Metrics: daemon.NewMetrics(currentVersion()), Log: s.logger(),
			Service: reconcile.Service{Resync: service.Resync, Audit: service.Audit, Poll: service.Poll, Lease: service.Lease, DryRun: dryRun},
		}
		s.onRequest = d.Metrics.CountRequest
		d.Timeline = daemon.NewTimeline(s.records())
		d.Notified = store.Notified{Records: s.records(), Owner: d.Name}
		d.Checkup.Swarm, d.Checkup.Settings, d.Checkup.HasCloud = s.swarm, s.settings.Policy, len(s.clouds) > 0
		d.Checkup.Faults = store.Faults{Records: s.records(), Owner: d.Name}
		if len(s.clouds) == 0 {
			s.warn("no cloud is set, so this copy removes no Down node; `nodekeeper config check` says what is missing")
		}
		address, err := s.settings.Notify.WebhookURL()
		if err != nil {
			return exitWith(exitUsage, err)
		}
		if address != "" {
			d.Webhook = daemon.NewWebhook(address, s.settings.Notify.Slack, d.Log, d.Metrics)
		}
		if d.Publisher, err = s.publisher(ctx); err != nil {
			return exitWith(exitUsage, err)
		}
		if d.Backups, err = s.serviceBackups(ctx); err != nil {
			return err
		}
		if d.Backups != nil && d.Publisher != nil {
			d.Backups.OnStoreID = d.Publisher.ListVoters()
		}
		if s.settings.Recovery.Auto {
			s.beforePromotion = d.Publisher.AnnounceCandidate
		}
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", service.Listen)
		if err != nil {
			return fmt.Errorf("%w; stop the other copy, or change service.listen", err)
		}
		d.Run(ctx, s.reconciler(nil), listener)
		return nil
	})
}

func (s *session) logger() *slog.Logger {
	options := &slog.HandlerOptions{Level: s.settings.LogLevel}
	if s.settings.LogJSON {
		return slog.New(slog.NewJSONHandler(report.JSONWriter{Out: s.command.ErrOrStderr()}, options))
	}
	return slog.New(slog.NewTextHandler(s.command.ErrOrStderr(), options))
}
