package cli

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cli/config"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
)

type checkedSettings struct {
	File     string          `json:"file"`
	Settings []config.Origin `json:"settings"`
	Reads    []checkedRead   `json:"reads,omitempty"`
}

type checkedRead struct {
	Read  string `json:"read"`
	Error string `json:"error"`
}

func configCommand() *cobra.Command {
	const example = `  nodekeeper config check --config nodekeeper.yaml
  nodekeeper config check --live`
	var live bool
	check := withOutputFlag(&cobra.Command{
		Use: "check", Short: "Print each setting's value, and where it came from", Example: example, Args: cobra.NoArgs,
	})
	check.Flags().BoolVar(&live, "live", false, "also try the engine and each cloud read, and name a missing permission")
	parent := &cobra.Command{
		Use: "config", Short: "Write or check the settings", Example: "  nodekeeper config init > nodekeeper.yaml\n" + example, Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() }, // so that an unknown subcommand is an error
	}
	parent.AddCommand(configInitCommand(), withSession(check, requiredCloud, func(ctx context.Context, s *session, _ []string) error {
		if _, err := s.settings.Notify.WebhookURL(); err != nil {
			return exitWith(exitUsage, err)
		}
		checked := checkedSettings{File: s.settings.File, Settings: s.settings.Origins}
		var probes []fleet.Probe
		var groups []fleet.Group
		if live {
			probes, groups = s.probe(ctx)
		}
		var failed error
		for _, probe := range probes {
			read := checkedRead{Read: probe.Read}
			if probe.Err != nil {
				read.Error, failed = probe.Err.Error(), errors.Join(failed, probe.Err)
			}
			checked.Reads = append(checked.Reads, read)
		}
		if failed != nil {
			s.hints = s.existingGroups(ctx, groups)
		}
		return s.showAfter(failed, checked, func() {
			if s.out.Settings(s.settings); live {
				s.out.Probes(probes)
			}
		})
	}))
	return parent
}

func (s *session) probe(ctx context.Context) (probes []fleet.Probe, groups []fleet.Group) {
	_, err := s.swarm.Engine(ctx)
	if err == nil {
		_, err = s.swarm.Nodes(ctx)
	}
	probes = []fleet.Probe{{Read: "list the swarm's nodes", Err: err}}
	surveys, _ := cloud.NewReader(s.clouds...).Read(ctx, cloud.Request{Clock: time.Now, All: true})
	for _, survey := range surveys {
		groups = append(groups, survey.Groups...)
		for _, group := range survey.Groups {
			probes = append(probes, fleet.Probe{Read: "list " + group.Name + ", its machines and its subnets", Err: cmp.Or(group.Err, group.NetworkErr)})
		}
	}
	for _, provider := range s.clouds {
		if prober, can := provider.(cloud.Prober); can {
			probes = append(probes, prober.Probe(ctx)...)
		}
	}
	return append(probes, s.probeSecret(ctx)...), groups
}
