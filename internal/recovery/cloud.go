package recovery

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/identity"
)

// Prover is a Cloud that puts the service's own proof by id, and its vetoes, to the voters.
type Prover struct {
	Providers     []cloud.Provider
	ManagerGroups []string
	// Instance gives the id of this machine.
	Instance func(ctx context.Context) (string, error)

	reader  *cloud.Reader
	place   Place
	placeAt time.Time
}

// placeLife lets the looks of a few seconds share one finding of this machine.
const placeLife = 30 * time.Second

func (p *Prover) read(ctx context.Context, nodes []fleet.Node) []fleet.Survey {
	if p.reader == nil {
		p.reader = cloud.NewReader(p.Providers...)
	}
	surveys, _ := p.reader.Read(ctx, cloud.Request{Nodes: nodes, Clock: time.Now, All: true, Audit: time.Minute})
	return surveys
}

// Locate finds this machine in managers.groups. That also shows that the credentials are for the right account.
func (p *Prover) Locate(ctx context.Context) (Place, error) {
	if len(p.Providers) == 0 || len(p.ManagerGroups) == 0 {
		return Place{Unfit: "without a cloud and managers.groups, nothing can prove that the managers are gone; if you know that they are, add --managers-are-gone"}, nil
	}
	if time.Since(p.placeAt) < placeLife {
		return p.place, nil
	}
	id, err := p.Instance(ctx)
	if err != nil {
		return Place{}, fmt.Errorf("find out which machine this is: %w", err)
	}
	place, err := p.findIn(p.read(ctx, nil), id)
	if err == nil {
		p.place, p.placeAt = place, time.Now()
	}
	return place, err
}

func (p *Prover) findIn(surveys []fleet.Survey, id string) (Place, error) {
	var unread error
	for i := range surveys {
		for j := range surveys[i].Groups {
			group := &surveys[i].Groups[j]
			if !slices.ContainsFunc(p.ManagerGroups, group.IsNamed) {
				continue
			}
			if at := slices.IndexFunc(group.Instances, func(m fleet.Instance) bool { return m.ID == id }); at >= 0 {
				return placeOf(&group.Instances[at], group), nil
			}
			if group.Err != nil {
				unread = fmt.Errorf("read %s: %w", group.Name, group.Err)
			}
		}
	}
	return Place{Machine: fleet.Voter{Instance: id}, Unfit: "this machine is not in managers.groups"}, unread
}

func placeOf(machine *fleet.Instance, group *fleet.Group) Place {
	place := Place{Machine: fleet.Voter{Instance: machine.ID, Group: group.ID, Joined: machine.Created.UTC()}}
	if machine.Name != machine.ID {
		place.Machine.VM = machine.Name
	}
	if len(machine.Addresses) > 0 {
		place.Machine.Address = netip.AddrPortFrom(machine.Addresses[0], fleet.RaftPort).String()
	}
	if machine.HasNotice() || machine.Reserve {
		place.Unfit = "this machine is leaving its group, or is not in service"
	}
	return place
}

// Prove must follow Locate.
func (p *Prover) Prove(ctx context.Context, machines []fleet.Voter) (map[string]Fate, error) {
	var nodes []fleet.Node
	for _, machine := range machines {
		nodes = append(nodes, downNodeOn(machine))
	}
	surveys := p.read(ctx, nodes)
	return judge(machines, p.place.Machine, surveys, time.Now()), ctx.Err()
}

// judge resolves the voters as the Down nodes that the swarm would show, if it had a leader.
//
// The first veto names one lookalike at a time: a machine with a voter's name or address, and no node of its own.
// So each is noted and then given a node, until none is left. This machine knows what its own engine holds, and has one from the start.
func judge(machines []fleet.Voter, self fleet.Voter, surveys []fleet.Survey, now time.Time) map[string]Fate {
	var nodes []fleet.Node
	for _, machine := range append(slices.Clip(machines), self) {
		nodes = append(nodes, downNodeOn(machine))
	}
	fates := map[string]Fate{}
	for known := 0; known < len(nodes); {
		known = len(nodes)
		resolved := identity.Resolve(identity.Evidence{Nodes: nodes, Surveys: surveys, Now: now})
		for i, machine := range machines {
			b := &resolved.Bindings[i]
			fate := fates[machine.Instance]
			fate.Gone = b.Match == fleet.ByAdoption && b.Machine.State == fleet.Gone
			fate.Evidence = b.Evidence
			if b.AdoptedFrom == nil {
				fate.Evidence = fmt.Sprintf("%s is from %q, which is not configured", machine.Instance, machine.Group)
			}
			isNoted := slices.ContainsFunc(fate.Lookalikes, func(m fleet.Instance) bool { return m.ID == b.Machine.ID })
			if b.Former != nil && !isNoted {
				fate.Lookalikes = append(fate.Lookalikes, b.Machine)
				nodes = append(nodes, downNodeOn(placeOf(&b.Machine, &fleet.Group{ID: self.Group}).Machine))
			}
			fates[machine.Instance] = fate
		}
	}
	return fates
}

func downNodeOn(machine fleet.Voter) fleet.Node {
	address, _ := netip.ParseAddrPort(machine.Address) // with none, only its name can have a lookalike
	return fleet.Node{
		Spec:     fleet.Spec{}.WithLabels(adoptionOf(machine, "recovery").Labels()),
		ID:       machine.Instance,
		Hostname: machine.Hostname,
		State:    fleet.NodeDown,
		Joined:   machine.Joined,
		Addr:     address.Addr(),
	}
}

func adoptionOf(machine fleet.Voter, owner string) fleet.Adoption {
	return fleet.Adoption{Owner: owner, Group: machine.Group, Instance: machine.Instance, VM: machine.VM}
}
