package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud/aws"
	"github.com/nodekeeper/nodekeeper/internal/doctor"
)

// locateManagers asks the clouds about the managers that the engine remembers. With no leader there is no list of nodes,
// and an address is all that is known of each.
func (s *session) locateManagers(ctx context.Context) []doctor.Manager {
	known, _ := s.swarm.KnownManagers(ctx) // without them, the finding still gives the steps
	// A machine younger than this may have taken over a dead manager's address, and is not taken for it.
	const presumedAge = 10 * time.Minute
	managers, nodes := make([]doctor.Manager, len(known)), make([]fleet.Node, len(known))
	for i, manager := range known {
		if managers[i].KnownManager = manager; len(s.clouds) == 0 {
			managers[i].Evidence = "no cloud is set"
		}
		// Under the name that EC2 gives that address, its absence is judged by the same rules as a node's.
		nodes[i] = fleet.Node{ID: manager.NodeID, Addr: manager.Addr, Hostname: aws.HostnameOf(manager.Addr), State: fleet.NodeDown, Joined: time.Now().Add(-presumedAge)}
	}
	for _, provider := range s.clouds {
		survey := provider.Survey(ctx, nodes, time.Now)
		for i := range managers {
			locate(&managers[i], &survey)
		}
		locateAmongMembers(ctx, provider, survey.Groups, managers)
	}
	return managers
}

// locate takes in one cloud's answer. A machine that exists outranks another cloud's word that there is none.
func locate(manager *doctor.Manager, survey *fleet.Survey) {
	finding := survey.Findings[manager.NodeID]
	switch {
	case manager.Machine.State.Exists():
	case len(finding.Lookalikes) > 0 && !finding.Machine.State.Exists():
		manager.Machine, manager.Evidence = fleet.Instance{}, finding.Lookalikes[0].Name+" has that address, but is new"
	case finding.Match != fleet.NoMatch:
		manager.Machine, manager.Evidence = finding.Machine, finding.Evidence
	}
	for i := range survey.Groups {
		if err := survey.Groups[i].Err; err != nil {
			manager.Evidence = cmp.Or(manager.Evidence, survey.Groups[i].Name+" cannot be read")
		}
	}
}

// locateAmongMembers looks for the managers that are still unknown among the addresses of the groups' machines.
// Azure needs this, since it matches nodes by name alone, and lists addresses only when asked.
func locateAmongMembers(ctx context.Context, provider prober, groups []fleet.Group, managers []doctor.Manager) {
	isUnknown := func(m doctor.Manager) bool {
		return !m.Local && m.Machine.State == fleet.CannotTell && m.Evidence == ""
	}
	if !slices.ContainsFunc(managers, isUnknown) {
		return
	}
	request := fleet.SurveyRequest{Clock: time.Now, All: true}
	var names []string
	for i := range groups {
		request.AddressesOf, names = append(request.AddressesOf, groups[i].ID), append(names, groups[i].Name)
		for _, member := range groups[i].Instances { // a provider gives addresses only for a machine that some node matches
			request.Nodes = append(request.Nodes, fleet.Node{ID: member.ID, State: fleet.NodeReady, EngineLabels: map[string]string{fleet.LabelInstance: member.ID}})
		}
	}
	findings := provider.SurveyGroups(ctx, request).Findings
	machineAt, unlisted := map[netip.Addr]fleet.Instance{}, ""
	for _, member := range request.Nodes {
		finding := findings[member.ID]
		if len(finding.Addresses) == 0 && !finding.Machine.State.Departed() {
			unlisted = fmt.Sprintf("the addresses of %s, which is %s, could not be read", cmp.Or(finding.Machine.Name, member.ID), finding.Machine.State)
		}
		for _, address := range finding.Addresses {
			machineAt[address] = finding.Machine
		}
	}
	for i := range managers {
		switch machine, found := machineAt[managers[i].Addr]; {
		case found:
			managers[i].Machine, managers[i].NotIn = machine, ""
		case !isUnknown(managers[i]):
		case unlisted != "":
			managers[i].Evidence, managers[i].NotIn = unlisted, ""
		default:
			managers[i].NotIn = strings.TrimPrefix(managers[i].NotIn+" or "+strings.Join(names, " or "), " or ")
		}
	}
}
