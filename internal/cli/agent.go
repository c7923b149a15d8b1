package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"github.com/spf13/cobra"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/agent"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/providers/aws"
	"github.com/nodekeeper/nodekeeper/providers/azure"
)

const (
	defaultStateDir  = "/var/lib/nodekeeper"
	dockerConfigFile = "/etc/docker/daemon.json"
	labelTimeout     = time.Minute
	// agentGCPercent keeps the heap near its live size. The agent allocates little, and runs on every machine.
	agentGCPercent = 25
)

func agentCommand() *cobra.Command {
	var dryRun bool
	command := &cobra.Command{
		Use: "agent", Short: "Join this machine to the swarm and keep it joined; run it on every machine", Args: cobra.NoArgs,
		Long: `Join this machine to the swarm, with the token and the managers' addresses from the secret that
join.secret names. If there is no swarm yet, the oldest machine of the managers' group creates one.
The agent joins again after its node is removed, and answers Azure's Scheduled Events.
Run it on every machine. It asks the metadata service which machine it is on.`,
		Example: `  nodekeeper agent
  NODEKEEPER_JOIN_SECRET=swarm-join nodekeeper agent --dry-run`,
	}
	command.Flags().BoolVar(&dryRun, "dry-run", false, "log what would be done, and change nothing")
	command.AddCommand(agentWaitCommand(), agentLabelCommand())
	return withSession(command, noCloud, func(ctx context.Context, s *session, _ []string) error {
		running := s.newAgent()
		if command.Flags().Changed("dry-run") {
			running.DryRun = dryRun
		}
		debug.SetGCPercent(agentGCPercent)
		tellSystemd := func(state string) { _, _ = systemd.SdNotify(false, state) } // outside systemd there is nobody to tell
		tellSystemd(systemd.SdNotifyReady)
		running.OnPulse = func() { tellSystemd(systemd.SdNotifyWatchdog) }
		running.Run(ctx)
		return nil
	})
}

func agentWaitCommand() *cobra.Command {
	var timeout time.Duration
	command := &cobra.Command{
		Use: "wait", Short: "Wait until this machine has joined the swarm", Args: cobra.NoArgs,
		Long: `Wait until this machine's engine is an active node of the swarm that the join record names.
It changes nothing, and exits 1 if the time runs out. Run it before you tell the cloud that a new machine is ready.`,
		Example: `  nodekeeper agent wait --timeout 5m`,
	}
	command.Flags().DurationVar(&timeout, "timeout", 10*time.Minute, "how long to wait, as a `time` such as 90s")
	return withSession(command, noCloud, func(ctx context.Context, s *session, _ []string) error {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		return s.newAgent().AwaitJoined(ctx)
	})
}

func agentLabelCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "label", Short: "Label this machine's engine with the machine's id", Args: cobra.NoArgs,
		Long: `Give the running engine the label nodekeeper.instance, with the id that the metadata service gives.
It reloads Docker, does not restart it, and leaves ` + dockerConfigFile + ` as it was. It needs root.
The label lasts until the engine stops, so the unit nodekeeper-label runs this after each start.`,
		Example: `  sudo nodekeeper agent label`,
	}
	return withSession(command, noCloud, func(ctx context.Context, s *session, _ []string) error {
		if !s.swarm.IsLocal() {
			return exit(exitUsage, "only the engine on this machine's own socket can be labelled; leave out docker.host and docker.context")
		}
		ctx, cancel := context.WithTimeout(ctx, labelTimeout)
		defer cancel()
		return s.newAgent().LabelEngine(ctx, agent.Daemon{ConfigFile: dockerConfigFile, Reload: reloadDocker, Labels: s.swarm.EngineLabels})
	})
}

func reloadDocker(ctx context.Context) error {
	if said, err := exec.CommandContext(ctx, "systemctl", "reload", "docker.service").CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, bytes.TrimSpace(said))
	}
	return nil
}

func (s *session) newAgent() *agent.Agent {
	return &agent.Agent{
		Engine:      s.swarm,
		Identify:    s.identifyMachine,
		AddressPool: s.settings.Join.AddressPool,
		Settle:      s.settings.Policy.ManagerSettle,
		StateDir:    cmp.Or(os.Getenv("STATE_DIRECTORY"), defaultStateDir),
		DryRun:      s.settings.Service.DryRun,
		Log:         s.logger(),
		OnPulse:     func() {},
	}
}

// identifyMachine asks each cloud's metadata service in turn. They share an address, and each refuses the other's requests.
func (s *session) identifyMachine(ctx context.Context) (*agent.Machine, error) {
	vm, azureErr := azure.ReadMetadata(ctx, s.settings.Azure.MetadataEndpoint)
	if azureErr == nil {
		return s.onAzure(ctx, vm)
	}
	instance, awsErr := aws.ReadMetadata(ctx)
	if awsErr == nil {
		return s.onAWS(ctx, instance)
	}
	return nil, fmt.Errorf("%w; %w", azureErr, awsErr)
}

func (s *session) onAzure(ctx context.Context, vm *azure.Metadata) (machine *agent.Machine, err error) {
	set := &s.settings.Azure
	set.Cloud = cmp.Or(vm.NationalCloud, set.Cloud)
	machine = &agent.Machine{ID: vm.ID, Name: vm.Name, Address: vm.Address, Networks: vm.Networks, Events: vm}
	if machine.Secret, err = s.openSecret(ctx, s.settings.AWS.Region); err != nil {
		return nil, err
	}
	group := s.founderGroup()
	inAnotherSet := vm.ScaleSet != "" && !strings.EqualFold(path.Base(group), vm.ScaleSet)
	if group == "" || inAnotherSet {
		return machine, nil
	}
	// azure.scale_sets may give the set's whole id, in another resource group.
	if at := slices.IndexFunc(set.ScaleSets, func(id string) bool { return strings.EqualFold(path.Base(id), group) }); at >= 0 {
		group = set.ScaleSets[at]
	}
	provider, err := azure.Open(azure.Options{
		Subscription: cmp.Or(set.Subscription, vm.Subscription), ResourceGroup: cmp.Or(set.ResourceGroup, vm.ResourceGroup),
		ScaleSets: []string{group}, Cloud: set.Cloud, Endpoint: set.Endpoint,
	})
	machine.FirstGroup, machine.List = path.Base(group), listerOf(provider)
	return machine, err
}

func (s *session) onAWS(ctx context.Context, instance *aws.Metadata) (machine *agent.Machine, err error) {
	region := cmp.Or(s.settings.AWS.Region, instance.Region)
	machine = &agent.Machine{ID: instance.InstanceID, Name: instance.InstanceID, Address: instance.Address, Networks: instance.Networks, Notice: instance.Notice}
	if machine.Secret, err = s.openSecret(ctx, region); err != nil {
		return nil, err
	}
	if machine.FirstGroup = s.founderGroup(); machine.FirstGroup == "" {
		return machine, nil
	}
	provider, err := aws.Open(ctx, aws.Options{Region: region, Groups: []string{machine.FirstGroup}})
	machine.List = listerOf(provider)
	return machine, err
}

func (s *session) founderGroup() string {
	if groups := s.settings.Policy.ManagerGroups; len(groups) > 0 {
		return groups[0]
	}
	return ""
}

// listerOf takes a provider of one group.
func listerOf(provider cloud.Provider) func(context.Context) fleet.Group {
	return func(ctx context.Context) fleet.Group {
		surveys, _ := cloud.NewReader(provider).Read(ctx, cloud.Request{Clock: time.Now, All: true})
		groups := surveys[0].Groups
		if len(groups) != 1 {
			return fleet.Group{Err: errors.New("the cloud gave no listing of it")}
		}
		return groups[0]
	}
}
