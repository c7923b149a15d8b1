package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/agent"
	"github.com/nodekeeper/nodekeeper/internal/cli/config"
	"github.com/nodekeeper/nodekeeper/internal/cli/report"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/providers/aws"
	"github.com/nodekeeper/nodekeeper/providers/azure"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

const flagDiscover = "discover"

// azureClouds turns the metadata service's azEnvironment, in lower case, into azure.cloud.
var azureClouds = map[string]string{"azureusgovernmentcloud": "usgov", "azureusgovernment": "usgov", "azurechinacloud": "china"}

// discovery is where this machine is, and the groups there.
type discovery struct {
	cloud  string
	place  []placeSetting
	groups []string // those that have a node in this swarm
	others []string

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
	out.Heading("Found %s in %s. To remove their dead nodes and label the live ones:", report.Count(len(s.discovered.groups), "group"), s.discovered.where)
	out.Command(s.ownCommand(append([]string{"cleanup"}, s.cleanupFlags...)...))
}

func (s *session) discover(ctx context.Context) (*discovery, error) {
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
	survey := provider.Survey(ctx, nodes, func() time.Time { return time.Now().Add(skew) })
	inSwarm := groupsOfNodes(survey.Findings, found.cloud)
	for i := range survey.Groups {
		switch group := &survey.Groups[i]; {
		case inSwarm[group.ID] && (group.Err == nil || group.Missing):
			found.groups = append(found.groups, group.Name)
		case group.Err != nil: // leaving it out would pass for "it has no node here"
			return nil, fmt.Errorf("cannot tell which groups have a node in this swarm: %w", group.Err)
		default:
			found.others = append(found.others, group.Name)
		}
	}
	slices.Sort(found.groups)
	slices.Sort(found.others)
	if len(found.groups) == 0 {
		return nil, fmt.Errorf("no group in %s has a node in this swarm (%s read); if its groups are elsewhere, name them with --%s",
			found.where, report.Count(len(found.others), "group"), found.groupsFlag)
	}
	return found, nil
}

// groupsOfNodes gives the ids of the groups that some node is known to be from.
func groupsOfNodes(findings map[string]fleet.Finding, cloudName string) map[string]bool {
	ids := map[string]bool{}
	for _, finding := range findings {
		switch {
		case finding.Match == fleet.ByAdoption:
			ids[finding.Groups[0]] = true
		case finding.Match > fleet.Presumed:
			ids[finding.Machine.Group] = true // empty, and so no group's id, if the match is ambiguous
		case cloudName == cloud.Azure && len(finding.NamedIn) == 1:
			// A Uniform hostname shows its set even when the VM is gone. An EC2 hostname shows only a subnet, which groups share.
			ids[finding.NamedIn[0]] = true
		}
	}
	return ids
}

// locateMachine gives a provider of every group that is near this machine.
func (s *session) locateMachine(ctx context.Context) (*discovery, reconcile.Provider, error) {
	vm, azureErr := agent.ReadAzureMetadata(ctx, s.settings.Azure.MetadataEndpoint)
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

func (s *session) nearAzureVM(vm *agent.AzureMetadata) (*discovery, reconcile.Provider, error) {
	found := &discovery{
		cloud: cloud.Azure, where: "resource group " + vm.ResourceGroup, groupsKey: "scale_sets", groupsFlag: "azure-scale-set",
		place: []placeSetting{{"subscription", "azure-subscription", vm.Subscription}, {"resource_group", "azure-resource-group", vm.ResourceGroup}},
	}
	options := azure.Options{Subscription: vm.Subscription, ResourceGroup: vm.ResourceGroup, Cloud: s.settings.Azure.Cloud, Endpoint: s.settings.Azure.Endpoint}
	if national, known := azureClouds[strings.ToLower(vm.Environment)]; known {
		options.Cloud = national
	}
	if options.Cloud != "public" {
		found.place = append(found.place, placeSetting{"cloud", "azure-cloud", options.Cloud})
	}
	provider, err := azure.New(options)
	return found, provider, err
}

func nearAWSInstance(ctx context.Context, instance *aws.Metadata) (*discovery, reconcile.Provider, error) {
	found := &discovery{
		cloud: cloud.AWS, where: "this instance's VPC in " + instance.Region, groupsKey: "groups", groupsFlag: "aws-group",
		place: []placeSetting{{"region", "aws-region", instance.Region}},
	}
	names, err := instance.GroupsInVPC(ctx)
	if err != nil {
		return nil, nil, err
	}
	if len(names) == 0 {
		return nil, nil, fmt.Errorf("there is no Auto Scaling group in %s; if the swarm's groups are elsewhere, name them with --aws-group", found.where)
	}
	provider, err := aws.New(ctx, aws.Options{Region: instance.Region, Groups: names})
	return found, provider, err
}
