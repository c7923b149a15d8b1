package identity

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

const (
	// clockSlack is how long after a node joined its own machine may seem to have been created.
	clockSlack = time.Minute
	// longStopped is longer than a node stays Ready once its machine is off.
	longStopped = 2 * time.Minute
)

// Index finds instances by id, name and address.
type Index struct {
	readAt    time.Time
	byID      map[string]*fleet.Instance
	byName    map[string][]*fleet.Instance
	byAddress map[netip.Addr][]*fleet.Instance
}

// NewIndex makes an empty index, for instances as they were at that time.
func NewIndex(readAt time.Time) *Index {
	return &Index{readAt: readAt, byID: map[string]*fleet.Instance{}, byName: map[string][]*fleet.Instance{}, byAddress: map[netip.Addr][]*fleet.Instance{}}
}

// Add files an instance under its names and addresses. Of two with one id, the first stays.
func (x *Index) Add(instance fleet.Instance, names []string, addresses []netip.Addr) {
	if x.byID[instance.ID] != nil {
		return
	}
	x.byID[instance.ID] = &instance
	for _, name := range names {
		if name = fleet.ShortName(name); name != "" && !slices.Contains(x.byName[name], &instance) {
			x.byName[name] = append(x.byName[name], &instance)
		}
	}
	for _, address := range addresses {
		if !slices.Contains(x.byAddress[address], &instance) {
			x.byAddress[address] = append(x.byAddress[address], &instance)
		}
	}
}

// ByID gives the instance with that id, or nil.
func (x *Index) ByID(id string) *fleet.Instance { return x.byID[id] }

// Match ties a node to an instance by its engine label, else its hostname, else its address.
func (x *Index) Match(node *fleet.Node, address netip.Addr) fleet.Finding {
	if labelled := x.byID[EngineLabel(node)]; labelled != nil {
		return found(fleet.ByEngineLabel, labelled)
	}
	named := oldEnough(node, x.byName[node.ShortName()])
	match, candidates := fleet.ByName, x.possible(node, named)
	if len(candidates) == 0 {
		match, candidates = fleet.ByAddress, x.possible(node, oldEnough(node, x.byAddress[address]))
	}
	switch {
	case len(candidates) == 1:
		return found(match, candidates[0])
	case len(candidates) > 1:
		return ambiguous(match, "fits several machines", candidates)
	case len(named) > 0:
		return ambiguous(fleet.ByName, "fits only a machine that is stopped, but the node is not Down", named)
	default:
		return fleet.Finding{}
	}
}

// possible leaves out the machines that a live node cannot be on, since they have been off for minutes.
// An image can have the hostname of its stopped source baked in.
func (x *Index) possible(node *fleet.Node, machines []*fleet.Instance) []*fleet.Instance {
	return slices.DeleteFunc(slices.Clone(machines), func(m *fleet.Instance) bool {
		return node.MayBeAlive() && !m.Stopped.IsZero() && x.readAt.Sub(m.Stopped) > longStopped
	})
}

func ambiguous(match fleet.Match, problem string, candidates []*fleet.Instance) fleet.Finding {
	finding := fleet.Finding{Match: match}
	var names []string
	for _, candidate := range candidates {
		names = append(names, candidate.Name)
		if candidate.Group != "" && !slices.Contains(finding.Groups, candidate.Group) {
			finding.Groups = append(finding.Groups, candidate.Group)
		}
	}
	finding.Evidence = fmt.Sprintf("its %s %s (%s); the engine label %s would say which machine it is on", match, problem, strings.Join(names, ", "), fleet.LabelInstance)
	return finding
}

// Lookalikes lists the live instances, other than its own machine, that a node's name or address fits.
func (x *Index) Lookalikes(node *fleet.Node, address netip.Addr, ownID string) []fleet.Instance {
	var lookalikes []fleet.Instance
	for _, candidate := range x.possible(node, slices.Concat(x.byName[node.ShortName()], x.byAddress[address])) {
		if candidate.ID != ownID && !candidate.State.Departed() && !slices.Contains(lookalikes, *candidate) {
			lookalikes = append(lookalikes, *candidate)
		}
	}
	return lookalikes
}

// EngineLabel is the instance id that an operator gave the node's engine, if any.
func EngineLabel(node *fleet.Node) string {
	return strings.ToLower(strings.TrimSpace(node.EngineLabels[fleet.LabelInstance]))
}

// CouldHost reports whether a machine created then can be the one that the node joined from.
// Names and addresses are recycled, so a younger machine that bears them is another machine.
func CouldHost(created time.Time, node *fleet.Node) bool {
	return !created.After(node.Joined.Add(clockSlack))
}

func oldEnough(node *fleet.Node, candidates []*fleet.Instance) []*fleet.Instance {
	return slices.DeleteFunc(slices.Clone(candidates), func(c *fleet.Instance) bool { return !CouldHost(c.Created, node) })
}

// Adopted is the finding for an adopted node whose instance the cloud still shows.
func Adopted(group string, instance *fleet.Instance) fleet.Finding {
	finding := found(fleet.ByAdoption, instance)
	finding.Groups = []string{group}
	if instance.Group != group && !instance.State.Departed() {
		finding.Evidence += ", though it has left the group"
	}
	return finding
}

func found(match fleet.Match, instance *fleet.Instance) fleet.Finding {
	finding := fleet.Finding{Match: match, Machine: *instance, Evidence: instance.Name + " is " + instance.State.String()}
	if instance.Group != "" {
		finding.Groups = []string{instance.Group}
	}
	return finding
}
