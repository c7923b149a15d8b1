package azure

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/identity"
)

// survey matches nodes against the last reading of each set.
type survey struct {
	scope        *Scope
	nodes        []fleet.Node
	now          time.Time
	listings     []*listing
	undiscovered *listing
	index        *identity.Index
	outsiders    *identity.Index // the VMs beside Uniform sets
}

func (s *survey) reindex() {
	s.index, s.outsiders = identity.NewIndex(s.now), identity.NewIndex(s.now)
	add := func(index *identity.Index, l *listing, vms []VM) {
		for i := range vms {
			index.Add(l.instance(&vms[i]), l.hostnames(&vms[i]), nil)
		}
	}
	for _, l := range s.listings {
		if l.err == nil {
			add(s.index, l, l.vms)
		}
	}
	for _, l := range s.listings {
		if l.Flexible {
			add(s.index, l, slices.DeleteFunc(slices.Clone(l.neighbours), s.listedAfter(l)))
		} else { // none of them is a member, whatever its name
			add(s.outsiders, &listing{Set: Set{ID: l.ID, Flexible: true}, listedAt: l.listedAt, skew: l.skew}, l.neighbours)
		}
	}
}

// listedAfter tells the VMs whose own set has a complete listing that is newer than this one, and so has the last word on them.
func (s *survey) listedAfter(l *listing) func(VM) bool {
	newer := map[string]bool{}
	for _, other := range s.listings {
		complete := other.err == nil && other.settled
		newer[other.key] = complete && other.began.After(l.listedAt)
	}
	return func(vm VM) bool { return newer[strings.ToLower(vm.SetID)] }
}

// adoptedFrom gives the configured set that the node was adopted from, or nil.
func (s *survey) adoptedFrom(node *fleet.Node) (fleet.Adoption, *listing) {
	adoption, _ := node.Adoption()
	if adoption.Instance == "" {
		return adoption, nil
	}
	for _, l := range s.listings {
		if strings.EqualFold(l.key, adoption.Group) {
			return adoption, l
		}
	}
	if s.scope.discovers(adoption.Group) {
		return adoption, s.undiscovered
	}
	return adoption, nil
}

// byLabelOrName ignores addresses: Azure's listings have none.
func (s *survey) byLabelOrName(node *fleet.Node) fleet.Finding {
	return s.index.Match(node, netip.Addr{})
}

func (s *survey) match() map[string]fleet.Finding {
	s.reindex()
	findings := make(map[string]fleet.Finding, len(s.nodes))

	var unmatched []*fleet.Node
	for i := range s.nodes {
		node := &s.nodes[i]
		var finding fleet.Finding
		if adoption, from := s.adoptedFrom(node); from != nil {
			finding = s.adopted(node, adoption, from)
		} else if finding = s.byLabelOrName(node); finding.Match == fleet.ByName {
			finding = s.againstNamesakes(node, finding)
		}
		if finding.Match == fleet.NoMatch {
			unmatched = append(unmatched, node)
			continue
		}

		finding.Lookalikes, finding.Addresses = s.index.Lookalikes(node, netip.Addr{}, finding.Machine.ID), s.addressesOf(&finding.Machine)
		findings[node.ID] = finding
	}
	for _, node := range unmatched {
		finding := s.presume(node)
		// A live node stays presumed, since it then casts doubt on its Down siblings.
		if outside := s.outsiders.Match(node, netip.Addr{}); outside.Match != fleet.NoMatch && node.State == fleet.NodeDown {
			finding = outside
		}
		finding.Lookalikes = s.index.Lookalikes(node, netip.Addr{}, "")
		findings[node.ID] = finding
	}
	return findings
}

func (s *survey) adopted(node *fleet.Node, adoption fleet.Adoption, l *listing) fleet.Finding {
	finding := fleet.Finding{Match: fleet.ByAdoption, Groups: []string{l.key}, Machine: fleet.Instance{ID: adoption.Instance, Name: adoption.VM}}
	if l.err != nil {
		finding.Evidence = l.err.Error()
		return finding
	}
	if instance := s.index.ByID(adoption.Instance); instance != nil {
		return identity.Adopted(l.key, instance)
	}
	var gone bool
	if gone, finding.Evidence = s.adoptedIsGone(node, adoption, l); gone {
		finding.Machine.State = fleet.Gone
	}
	return finding
}

func (s *survey) adoptedIsGone(node *fleet.Node, adoption fleet.Adoption, l *listing) (gone bool, evidence string) {
	name := cmp.Or(adoption.VM, "VM "+adoption.Instance)
	ids, member := l.adoptedVM(node, adoption)
	if member && l.suffices(node) {
		if len(ids) == 1 && l.vm(ids[0]) != nil {
			return true, name + " is now another VM, with a new vmId"
		}
		return true, l.notAmong(name)
	}
	if len(ids) == 0 {
		return false, "the node has no " + fleet.LabelVM + " label to look its VM up by, and the listing alone does not prove that the VM is gone"
	}
	evidence = "Azure finds no " + name
	for _, id := range ids {
		code, asked := l.answers[strings.ToLower(id)]
		found, vm := asked && code == "", l.vm(id)
		switch {
		case found && vm != nil && vm.VMID != "":
			evidence = name + " is now another VM, with a new vmId"
		case !l.isAbsent(node, id):
			return false, "Azure did not say which VM " + name + " is"
		}
	}
	return true, evidence
}

func (l *listing) notAmong(name string) string {
	return fmt.Sprintf("%s is not among the %d VMs of %s (capacity %d)", name, l.staying(), l.name(), l.Capacity)
}

// againstNamesakes withdraws a match by name while another set, which may share the prefix, could hold a VM of that name.
func (s *survey) againstNamesakes(node *fleet.Node, finding fleet.Finding) fleet.Finding {
	if finding.Machine.State == fleet.CannotTell {
		return finding
	}
	for _, l := range s.listings {
		plainlyNew := !l.known && s.joinedAsVMCameUp(node, &finding.Machine)
		if l.key == finding.Machine.Group || !l.couldName(node) || plainlyNew {
			continue
		}
		if gone, evidence := s.isGoneFrom(l, node); !gone {
			return fleet.Finding{
				Match: fleet.ByName, Groups: append(finding.Groups, l.key),
				Evidence: fmt.Sprintf("its name fits %s, but could also be from %s: %s", finding.Machine.Name, l.name(), evidence),
			}
		}
		if finding.Machine.Group != "" { // it may yet have joined from a VM of that set, since deleted
			finding.Groups = append(finding.Groups, l.key)
		}
	}
	return finding
}

// joinedAsVMCameUp reports whether a Ready node joined just now, as the live VM came up. That lets new nodes be adopted
// while some other set cannot be read at all, as when a deleted one is still in the settings.
func (s *survey) joinedAsVMCameUp(node *fleet.Node, vm *fleet.Instance) bool {
	return node.State == fleet.NodeReady && vm.State.Exists() && s.now.Sub(vm.Created) < listingLag
}

// couldName reports whether the set could have given the node its hostname. One that was not read may have any prefix.
func (l *listing) couldName(node *fleet.Node) bool {
	if l.known {
		_, named := l.namedVM(node)
		return named
	}
	_, named := instanceOfVMName(l.name(), node.ShortName())
	return l.mayHoldAnything() && (named || looksUniform(node.ShortName()))
}

// mayHoldAnything is true of a set that was never read. One that only Down nodes' labels recall, and that Azure does not find, holds nothing.
func (l *listing) mayHoldAnything() bool { return !l.known && (l.expected || !l.missing) }

// presume judges a node that was never adopted and matches no VM. It is gone only if it is gone from every set that it could be from.
func (s *survey) presume(node *fleet.Node) fleet.Finding {
	claimed := s.scope.Claims.Cover(node) && !namedByAnotherCloud(node)
	finding := fleet.Finding{Match: fleet.Presumed, Machine: fleet.Instance{State: fleet.Gone}}
	for _, l := range s.listings {
		claimCounts := claimed && (l.known || l.mayHoldAnything())
		if !l.couldName(node) && !claimCounts {
			continue
		}
		finding.Groups = append(finding.Groups, l.key)
		gone, evidence := s.isGoneFrom(l, node)
		if finding.Machine.State == fleet.Gone && (!gone || finding.Evidence == "") {
			finding.Evidence = evidence
		}
		if !gone {
			finding.Machine.State = fleet.CannotTell
		}
		if id, named := l.namedVM(node); named {
			finding.Machine.Name, finding.NamedIn = cmp.Or(finding.Machine.Name, l.name()+"_"+nameOf(id)), append(finding.NamedIn, l.key)
		}
	}
	finding.Claimed = claimed && len(finding.NamedIn) < len(finding.Groups)
	if len(finding.Groups) == 0 {
		return fleet.Finding{Claim: s.suggestClaim(node)}
	}
	return finding
}

// isGoneFrom reports whether the set certainly holds no VM that the node joined from.
func (s *survey) isGoneFrom(l *listing, node *fleet.Node) (gone bool, evidence string) {
	if l.err != nil || l.missing {
		return false, l.group().Err.Error()
	}
	id, named := l.namedVM(node)
	if !named {
		return s.namelessIsGoneFrom(l, node)
	}
	name := l.name() + "_" + nameOf(id)
	switch vm := l.vm(id); {
	case vm != nil:
		return !identity.CouldHost(l.instance(vm).Created, node), name + " was created after the node joined, so it is another VM"
	case l.suffices(node):
		return true, l.notAmong(name)
	case l.isAbsent(node, id):
		return true, "Azure finds no " + name
	default:
		return false, name + " is not listed, but reading the VM itself has not confirmed that it is gone"
	}
}

// namelessIsGoneFrom judges a claimed node, whose VM cannot be asked for by name.
func (s *survey) namelessIsGoneFrom(l *listing, node *fleet.Node) (gone bool, evidence string) {
	if !l.settled {
		return false, fmt.Sprintf("%s may still be changing (%d VMs listed, capacity %d), so its listing does not prove that the VM is gone", l.name(), l.staying(), l.Capacity)
	}
	if !l.suffices(node) {
		return false, "it may have joined in the last 15 minutes, and its VM may not be listed yet"
	}
	return true, l.notAmong(node.ShortName())
}

// suggestClaim gives the glob for a node that is named as a Flexible set names its guests.
func (s *survey) suggestClaim(node *fleet.Node) string {
	for _, l := range s.listings {
		if l.givesFlexibleName(node) {
			return identity.Literal(l.Prefix) + strings.Repeat("?", suffixSize)
		}
	}
	return ""
}
