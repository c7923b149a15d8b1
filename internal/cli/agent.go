package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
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
	defaultStateDir = "/var/lib/nodekeeper"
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
	return withSession(command, noCloud, func(ctx context.Context, s *session, _ []string) error {
		if !command.Flags().Changed("dry-run") {
			dryRun = s.settings.Service.DryRun
		}
		debug.SetGCPercent(agentGCPercent)
		tellSystemd := func(state string) { _, _ = systemd.SdNotify(false, state) } // outside systemd there is nobody to tell
		tellSystemd(systemd.SdNotifyReady)
		(&agent.Agent{
			Engine: s.swarm, Identify: s.identifyMachine, Settle: s.settings.Policy.ManagerSettle, DryRun: dryRun, Log: s.logger(), Jitter: rand.N[time.Duration],
			StateDir: cmp.Or(os.Getenv("STATE_DIRECTORY"), defaultStateDir), OnPulse: func() { tellSystemd(systemd.SdNotifyWatchdog) },
		}).Run(ctx)
		return nil
	})
}

// identifyMachine asks each cloud's metadata service in turn. They share an address, and each refuses the other's requests.
func (s *session) identifyMachine(ctx context.Context) (*agent.Machine, error) {
	vm, azureErr := agent.ReadAzureMetadata(ctx, s.settings.Azure.MetadataEndpoint)
	if azureErr == nil {
		return s.onAzure(ctx, vm)
	}
	instance, awsErr := aws.ReadMetadata(ctx)
	if awsErr == nil {
		return s.onAWS(ctx, instance)
	}
	return nil, fmt.Errorf("%w; %w", azureErr, awsErr)
}

func (s *session) onAzure(ctx context.Context, vm *agent.AzureMetadata) (machine *agent.Machine, err error) {
	set := &s.settings.Azure
	machine = &agent.Machine{ID: vm.ID, Name: vm.Name, Address: vm.Address, Events: vm}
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
	machine = &agent.Machine{ID: instance.InstanceID, Name: instance.InstanceID, Address: instance.Address, Notice: instance.Notice}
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
