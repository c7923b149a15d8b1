package aws

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/identity"
)

// visibilityLag is how long EC2 may deny that a new instance exists.
const visibilityLag = 5 * time.Minute

func (s *survey) match() map[string]fleet.Finding {
	findings := make(map[string]fleet.Finding, len(s.nodes))
	for i := range s.nodes {
		node := &s.nodes[i]
		address := s.addresses[node.ID]
		var finding fleet.Finding
		if adoption, from := s.adoptedFrom(node); from != nil {
			finding = s.adopted(node, adoption.Instance, from)
		} else if finding = s.index.Match(node, address); finding.Match == fleet.NoMatch {
			finding = s.presume(node, address)
		}
		// Without the whole VPC, no other machine can be ruled out.
		knownByID := finding.Match == fleet.ByAdoption && finding.Machine.State != fleet.Gone
		stands := knownByID && node.MayBeAlive()
		if s.partial != nil && !stands && finding.Match != fleet.NoMatch {
			finding.Machine.State, finding.Evidence = fleet.CannotTell, s.partial.Error()
		}
		finding.Lookalikes, finding.Addresses = s.index.Lookalikes(node, address, finding.Machine.ID), s.instances[finding.Machine.ID].Addresses
		findings[node.ID] = finding
	}
	return findings
}

func (s *survey) adopted(node *fleet.Node, id string, l *listing) fleet.Finding {
	finding := fleet.Finding{Match: fleet.ByAdoption, Groups: []string{s.id(l)}, Machine: fleet.Instance{ID: id, Name: id}}
	if err := l.failure(); err != nil {
		finding.Evidence = err.Error()
		return finding
	}
	if instance := s.index.ByID(id); instance != nil {
		return identity.Adopted(s.id(l), instance)
	}
	if instance, shown := s.departed[id]; shown {
		return identity.Adopted(s.id(l), &instance)
	}
	switch member, listed := s.unseen[id]; {
	case listed:
		finding.Evidence = fmt.Sprintf("Auto Scaling lists %s as %s, but EC2 does not show it", id, member.Lifecycle)
	case s.tooNewToBeAbsent(node):
		finding.Evidence = tooNew
	default:
		finding.Machine.State, finding.Evidence = fleet.Gone, "EC2 has no instance "+id
	}
	return finding
}

const tooNew = "it may have joined in the last five minutes, and EC2 may not show its instance yet"

func (s *survey) tooNewToBeAbsent(node *fleet.Node) bool {
	return !cloud.JoinedBefore(node, s.began.Add(-visibilityLag), s.clockStepped)
}

// presume judges a node that was never adopted and matches no live instance.
func (s *survey) presume(node *fleet.Node, address netip.Addr) fleet.Finding {
	name := node.ShortName()
	places := []netip.Addr{address}
	named, hasAddress := addressInHostname(name)
	claimed := s.scope.Claims.Cover(node)
	if hasAddress && !claimed {
		places = append(places, named) // through NAT, a host of another network shows an address of ours
	}
	holders := slices.DeleteFunc(slices.Clone(s.listings), func(l *listing) bool {
		mayHaveOutlivedIt := claimed && l.missing // its instance may have been detached, and no other cloud may call it gone
		return !l.couldHold(places) && !mayHaveOutlivedIt
	})
	if claimed && !address.IsValid() { // it is said to be a group's, so no other cloud may call it gone
		return fleet.Finding{Match: fleet.Presumed, Claimed: true, Groups: []string{s.id(s.listings[0])}, Evidence: "it has no address of its own to look for in EC2"}
	}
	if len(holders) == 0 {
		return fleet.Finding{}
	}
	if !hasAddress && !isInstanceID(name) && !claimed {
		return fleet.Finding{Claim: suggestClaim(node, holders)}
	}

	// Only such a name can be looked up. With any other, the address may be a load balancer's, and the node from any group.
	identifiesMachine := isInstanceID(name) || hasAddress && named == address
	for _, l := range s.listings {
		if !identifiesMachine && l.known && !slices.Contains(holders, l) {
			holders = append(holders, l)
		}
	}
	finding := fleet.Finding{Match: fleet.Presumed}
	for _, l := range holders {
		finding.Groups = append(finding.Groups, s.id(l))
		finding.Evidence = cmp.Or(finding.Evidence, s.whyNoProof(l))
	}
	if identifiesMachine {
		finding.NamedIn = finding.Groups
	}
	owner := s.otherOwner(holders, address)
	finding.Claimed = claimed && (!identifiesMachine || owner != "")
	if finding.Evidence == "" {
		s.judgeAbsence(node, &finding, owner)
	}
	return finding
}

// judgeAbsence says what it proves that a complete listing has no live instance for a node. The owner is that of a shared subnet.
func (s *survey) judgeAbsence(node *fleet.Node, finding *fleet.Finding, owner string) {
	name, address := node.ShortName(), s.addresses[node.ID]
	switch departed, shown := s.departed[name]; {
	case shown:
		finding.Machine, finding.Evidence = departed, name+" is "+departed.State.String()
	case owner != "" && !finding.Claimed && node.State == fleet.NodeDown: // a Ready one is labelled foreign in time
		finding.Claim = identity.Literal(name)
		finding.Evidence = fmt.Sprintf("its subnet is shared by account %s, whose instances EC2 does not list here; if it was a member, claim %q", owner, finding.Claim)
	case s.tooNewToBeAbsent(node):
		finding.Evidence = tooNew
	default:
		finding.Machine.State = fleet.Gone
		finding.Evidence = fmt.Sprintf("EC2 has no instance at %s that existed when the node joined", address)
	}
}

// couldHold reports whether every address is in one of the group's subnets. A group that was not read may have any.
func (l *listing) couldHold(addresses []netip.Addr) bool {
	if l.subnets == nil {
		mayBeMistyped := l.missing && l.expected
		return l.err != nil || l.subnetsUnread || mayBeMistyped
	}
	for _, address := range addresses {
		if !slices.ContainsFunc(l.subnets, func(subnet Subnet) bool { return subnet.contains(address) }) {
			return false
		}
	}
	return true
}

func (s Subnet) contains(address netip.Addr) bool {
	return slices.ContainsFunc(s.Ranges, func(r netip.Prefix) bool { return r.Contains(address) })
}

// otherOwner gives the account that owns the subnet of an address, if that is not this one.
func (s *survey) otherOwner(holders []*listing, address netip.Addr) string {
	for _, l := range holders {
		for _, subnet := range l.subnets {
			if subnet.contains(address) && subnet.Owner != s.account {
				return subnet.Owner
			}
		}
	}
	return ""
}

// whyNoProof says why absence from EC2's listing proves nothing for this group, or gives "".
func (s *survey) whyNoProof(l *listing) string {
	if err := s.errOf(l); err != nil {
		return err.Error()
	}
	if len(s.unseen) == 0 {
		return ""
	}
	for _, member := range slices.Concat(l.Members, l.warm) {
		if _, unseen := s.unseen[member.ID]; unseen {
			return fmt.Sprintf("%s is a member of %s that EC2 does not show yet, and could be this node's", member.ID, l.Name)
		}
	}
	return ""
}

func suggestClaim(node *fleet.Node, holders []*listing) string {
	switch {
	case node.Hostname == "" || !slices.ContainsFunc(holders, func(l *listing) bool { return l.subnets != nil }):
		return ""
	case strings.HasPrefix(node.ShortName(), "ec2amaz-"):
		return "EC2AMAZ-*"
	default:
		return identity.Literal(node.ShortName())
	}
}
