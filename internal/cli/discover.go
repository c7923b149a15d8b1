package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cli/config"
	"github.com/nodekeeper/nodekeeper/internal/cli/report"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/identity"
	"github.com/nodekeeper/nodekeeper/providers/aws"
	"github.com/nodekeeper/nodekeeper/providers/azure"
)

const flagDiscover = "discover"

// discovery is where this machine is, and the groups there.
type discovery struct {
	cloud  string
	place  []placeSetting
	groups []string // those that have a node in this swarm
	others []string
	// byAddress are the groups that only an address ties a node to. They are left out, since that may be the address of a NAT or VPN gateway.
	byAddress []string

	where                 string // for messages
	groupsKey, groupsFlag string
}

// placeSetting is a setting, such as the region, by its key under the cloud's section and by its flag.
type placeSetting struct{ key, flag, value string }

func withDiscoverFlag(command *cobra.Command) *cobra.Command {
	command.Flags().Bool(flagDiscover, false, "find this swarm's groups, starting from this machine's metadata service")
	return command
}

// refuseDiscover says why a command lacks the flag. A guess at the groups must be read by a person before anything is removed.
func refuseDiscover(_ *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && unknown.GetSpecifiedName() == flagDiscover {
		return exit(exitUsage, "--discover is only for plan, explain and doctor, which change nothing. "+
			"`nodekeeper plan --discover` prints the flags to give here, and `nodekeeper config init` prints a settings file")
	}
	return err
}

// applyDiscovery finds the groups, and goes on as if the user had given them as flags. So every printed command has them too.
func (s *session) applyDiscovery(ctx context.Context) (err error) {
	flags := s.command.Flags()
	for _, name := range []string{"aws-region", "aws-group", "aws-tag", "azure-subscription", "azure-resource-group", "azure-scale-set"} {
		if flags.Changed(name) {
			return exit(exitUsage, "--%s cannot go with --discover, which finds the groups itself; leave one of them out", name)
		}
	}
	found, err := s.discover(ctx)
	if err != nil {
		return exitWith(exitFailed, err)
	}
	for _, setting := range found.place {
		err = errors.Join(err, flags.Set(setting.flag, setting.value))
	}
	for _, name := range found.groups {
		if strings.Contains(name, ",") {
			return exit(exitFailed, "the group %q has a comma in its name, so no flag can name it; `nodekeeper config init` prints a settings file that does", name)
		}
		err = errors.Join(err, flags.Set(found.groupsFlag, name))
	}
	if err != nil {
		return err
	}
	s.discovered = found
	s.settings, err = config.Load(flags)
	return err
}

// endDiscovery prints the command that acts on the groups that were found. With JSON on stdout, it goes to stderr.
func (s *session) endDiscovery() {
	out := s.out
	if s.json {
		out = report.NewPrinter(s.command.ErrOrStderr())
	}
	if warning := s.discovered.gatewayWarning(); warning != "" {
		out.Heading("%s.", warning)
	}
	found := fmt.Sprintf("Found %s in %s.", report.Count(len(s.discovered.groups), "group"), s.discovered.where)
	if s.command.Name() == "plan" {
		out.Heading("%s To remove their dead nodes and label the live ones:", found)
	} else { // this output has not shown what would be removed
		out.Heading("%s First see what would be removed:", found)
		out.Command(s.ownCommand("plan"))
		out.Heading("If you agree, remove their dead nodes and label the live ones:")
	}
	out.Command(s.ownCommand(append([]string{"cleanup"}, s.cleanupFlags...)...))
}

func (d *discovery) gatewayWarning() string {
	if len(d.byAddress) == 0 {
		return ""
	}
	return fmt.Sprintf("Left out: %s. A node has the address of an instance there, but not its name, and may only connect through it. "+
		"Add such a group yourself if its instances are swarm nodes", strings.Join(d.byAddress, ", "))
}

// checkDiscoverable refuses to pair what this machine's cloud says with a swarm, or a claim, that belongs elsewhere.
// Staging and production often share their groups' names and addresses, so one's nodes would match the other's machines.
func (s *session) checkDiscoverable() error {
	namesGroups := s.settings.Azure.Set() || s.settings.AWS.Set()
	switch {
	case !s.swarm.IsLocal():
		return exit(exitUsage, "the groups can be found only for the engine on this machine's own socket, since another may be in another cloud. "+
			"Run this on a manager, or name the groups with --aws-group, or --azure-subscription and --azure-resource-group")
	case namesGroups && len(s.settings.Policy.Claims) > 0 && !s.command.Flags().Changed("claim"):
		return exit(exitUsage, "the settings have a claim, which was written for the groups that they name and may be wrong for others. "+
			"Use those groups, or leave the settings file out with --config %s", os.DevNull)
	default:
		return nil
	}
}

func (s *session) discover(ctx context.Context) (*discovery, error) {
	if err := s.checkDiscoverable(); err != nil {
		return nil, err
	}
	tell, stop := report.Progress(s.command.ErrOrStderr())
	defer stop()
	tell("reading the swarm")
	engine, err := s.swarm.Engine(ctx)
	if err != nil {
		return nil, err
	}
	skew := time.Until(engine.Time)
	nodes, err := s.swarm.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	tell("asking the metadata service where this machine is")
	found, provider, err := s.locateMachine(ctx)
	if err != nil {
		return nil, err
	}
	tell("reading the groups in " + found.where)
	clock := func() time.Time { return time.Now().Add(skew) }
	surveys, _ := cloud.NewReader(provider).Read(ctx, cloud.Request{Nodes: nodes, Clock: clock, All: true})
	resolved := identity.Resolve(identity.Evidence{Nodes: nodes, Surveys: surveys, Now: clock()})
	inSwarm, byAddress := groupsOfNodes(resolved)
	for _, group := range resolved.Groups {
		switch {
		case inSwarm[group.ID] && (group.Err == nil || group.Missing):
			found.groups = append(found.groups, group.Name)
		case group.Err != nil: // leaving it out would pass for "it has no node here"
			return nil, fmt.Errorf("cannot tell which groups have a node in this swarm: %w", group.Err)
		case byAddress[group.ID]:
			found.byAddress = append(found.byAddress, group.Name)
		default:
			found.others = append(found.others, group.Name)
		}
	}
	slices.Sort(found.groups)
	slices.Sort(found.others)
	slices.Sort(found.byAddress)
	if len(found.groups) == 0 && len(found.byAddress) > 0 {
		return nil, fmt.Errorf("no group in %s is certain to have a node in this swarm. %s, with --%s", found.where, found.gatewayWarning(), found.groupsFlag)
	}
	if len(found.groups) == 0 {
		return nil, fmt.Errorf("no group in %s has a node in this swarm (%s read); if its groups are elsewhere, name them with --%s",
			found.where, report.Count(len(found.others), "group"), found.groupsFlag)
	}
	return found, nil
}

// groupsOfNodes gives the ids of the groups that some node is from, and of those to which only a node's address ties it.
func groupsOfNodes(resolved *identity.Swarm) (inSwarm, byAddress map[string]bool) {
	inSwarm, byAddress = map[string]bool{}, map[string]bool{}
	for i := range resolved.Bindings {
		b := &resolved.Bindings[i]
		for _, id := range b.Groups {
			// A Uniform hostname in its set's subnet shows the set even when the VM is gone. An EC2 hostname shows only a subnet, which groups share.
			group := resolved.ByID[id]
			namedByGroup := b.Match == fleet.Presumed && !group.HostnamesAreCloudWide && group.InSubnets(b.Node.Address())
			hasAddress := slices.Contains(b.Machine.Addresses, b.Node.Address())
			hasName := slices.Contains(b.Machine.Hostnames, b.Node.ShortName())
			switch {
			case b.Match >= fleet.ByName, namedByGroup, hasName && hasAddress:
				inSwarm[id] = true
			case hasAddress:
				byAddress[id] = true
			}
		}
	}
	return inSwarm, byAddress
}

// locateMachine gives a provider of every group that is near this machine.
func (s *session) locateMachine(ctx context.Context) (*discovery, cloud.Provider, error) {
	vm, azureErr := azure.ReadMetadata(ctx, s.settings.Azure.MetadataEndpoint)
	if azureErr == nil {
		return s.nearAzureVM(vm)
	}
	instance, awsErr := aws.ReadMetadata(ctx)
	if awsErr == nil {
		return nearAWSInstance(ctx, instance)
	}
	return nil, nil, fmt.Errorf("no metadata service answers, so the groups cannot be found from here; run this on a manager, or name the groups with "+
		"--aws-group, or --azure-subscription and --azure-resource-group (%w; %w)", azureErr, awsErr)
}

func (s *session) nearAzureVM(vm *azure.Metadata) (*discovery, cloud.Provider, error) {
	found := &discovery{
		cloud: azure.Name, where: "resource group " + vm.ResourceGroup, groupsKey: "scale_sets", groupsFlag: "azure-scale-set",
		place: []placeSetting{{"subscription", "azure-subscription", vm.Subscription}, {"resource_group", "azure-resource-group", vm.ResourceGroup}},
	}
	options := azure.Options{Subscription: vm.Subscription, ResourceGroup: vm.ResourceGroup, Cloud: s.settings.Azure.Cloud, Endpoint: s.settings.Azure.Endpoint}
	if vm.NationalCloud != "" {
		options.Cloud = vm.NationalCloud
	}
	if options.Cloud != "public" {
		found.place = append(found.place, placeSetting{"cloud", "azure-cloud", options.Cloud})
	}
	provider, err := azure.Open(options)
	return found, provider, err
}

func nearAWSInstance(ctx context.Context, instance *aws.Metadata) (*discovery, cloud.Provider, error) {
	found := &discovery{
		cloud: aws.Name, where: "this instance's VPC in " + instance.Region, groupsKey: "groups", groupsFlag: "aws-group",
		place: []placeSetting{{"region", "aws-region", instance.Region}},
	}
	names, err := instance.GroupsInVPC(ctx)
	if err != nil {
		return nil, nil, err
	}
	if len(names) == 0 {
		return nil, nil, fmt.Errorf("there is no Auto Scaling group in %s; if the swarm's groups are elsewhere, name them with --aws-group", found.where)
	}
	provider, err := aws.Open(ctx, aws.Options{Region: instance.Region, Groups: names})
	return found, provider, err
}
