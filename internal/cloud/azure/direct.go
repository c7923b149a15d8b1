package azure

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
)

const (
	// listingLag is how long a new VM may be left out of a listing that a surplus VM makes look complete.
	listingLag     = 15 * time.Minute
	answerLife     = 30 * time.Second
	parentNotFound = "ParentResourceNotFound"
	parallelReads  = 8
	// slowListing is a listing whose first page is worth checking again by the end, for up to mostRereads VMs.
	slowListing = 10 * time.Second
	mostRereads = 64
)

// question is a VM that must be read directly to judge a node.
type question struct{ node, vm string }

// readDirectly completes the survey's one listing: it asks for each VM whose absence from that proves too little.
func (s *survey) readDirectly(ctx context.Context, api API, last *listing) error {
	l := s.listings[0]
	l.recallAbsent(cmp.Or(last, &listing{}), s.nodes)
	// A VM that turns up shows that the listing was short, which raises more questions.
	for questions := s.unanswered(l); len(questions) > 0; questions = s.unanswered(l) {
		if err := l.ask(ctx, api, slices.Sorted(maps.Keys(questions))); err != nil {
			return err
		}
	}
	if ids := s.vmsOfDownNodes(); l.listedAt.Sub(l.began) > slowListing && len(ids) <= mostRereads {
		if l.downVMsReread = true; len(ids) > 0 {
			if err := l.ask(ctx, api, ids); err != nil {
				return err
			}
		}
	}
	// Beside a Uniform set too: a claim may fit a plain VM, or one that was detached from a set since deleted.
	if l.known && slices.ContainsFunc(s.nodes, s.needsNeighbours) {
		var err error
		if l.neighbours, err = api.ResourceGroupVMs(ctx, resourceGroupOf(l.ID)); err != nil {
			return fmt.Errorf("list the VMs beside scale set %q: %w", l.name(), err)
		}
	}
	return nil
}

// recallAbsent carries over what was not found for a Down or adopted node, so that each VM is asked for once.
// A Ready node that was never adopted is evidence against that answer, so its VM is asked for again.
func (l *listing) recallAbsent(last *listing, nodes []fleet.Node) {
	believed := map[string]bool{}
	for i := range nodes {
		believed[nodes[i].ID] = nodes[i].Adopted() || nodes[i].State == fleet.NodeDown
	}
	for q, askedAt := range last.absent {
		// The node's own VM stays gone, but a restored disk may have taken its name, and only a complete listing would show that.
		stillTrue := l.settled || l.missing || l.listedAt.Sub(askedAt) < answerLife
		if believed[q.node] && stillTrue {
			l.absent[q] = askedAt
		}
	}
}

// isAbsent reports whether a direct read found no such VM for this node.
func (l *listing) isAbsent(node *fleet.Node, id string) bool {
	_, absent := l.absent[question{node.ID, strings.ToLower(id)}]
	return absent
}

func (s *survey) needsNeighbours(node fleet.Node) bool {
	return !node.Adopted() && s.scope.Claims.Cover(&node) && s.byLabelOrName(&node).Match == fleet.NoMatch
}

// unanswered files the answers so far under the nodes that they concern, and gives the VMs that are still to be asked for.
func (s *survey) unanswered(l *listing) map[string]bool {
	s.reindex()
	ids := map[string]bool{}
	for i := range s.nodes {
		node := &s.nodes[i]
		for _, id := range s.vmsToRead(l, node) {
			q := question{node.ID, strings.ToLower(id)}
			switch code, asked := l.answers[q.vm]; {
			case !asked && !l.isAbsent(node, id):
				ids[id] = true
			case !asked:
			// A set that vanished in mid-read says nothing of a node that was only presumed to be its own.
			case isNotFound(code) || code == parentNotFound && node.Adopted():
				l.absent[q] = l.listedAt
			default:
				delete(l.absent, q)
			}
		}
	}
	return ids
}

// vmsOfDownNodes gives each VM that a Down node is, or may be, on. Its state decides whether the node is removed.
func (s *survey) vmsOfDownNodes() (ids []string) {
	for i := range s.nodes {
		node := &s.nodes[i]
		if node.State != fleet.NodeDown {
			continue
		}
		adoption, _ := node.Adoption()
		own := cmp.Or(s.index.ByID(adoption.Instance), new(s.byLabelOrName(node).Machine))
		for _, vm := range append(s.index.Lookalikes(node, netip.Addr{}, own.ID), *own) {
			if vm.State.Exists() && !slices.Contains(ids, vm.Ref) {
				ids = append(ids, vm.Ref)
			}
		}
	}
	return ids
}

func (s *survey) vmsToRead(l *listing, node *fleet.Node) []string {
	if adoption, from := s.adoptedFrom(node); from != nil {
		if from != l || s.index.ByID(adoption.Instance) != nil {
			return nil
		}
		ids, member := l.adoptedVM(node, adoption)
		if member && l.suffices(node) {
			return nil
		}
		return ids
	}
	id, named := l.namedVM(node)
	answered := l.vm(id) != nil || l.suffices(node)
	deadInAnotherGroup := node.Adopted() && node.State == fleet.NodeDown
	if !named || answered || deadInAnotherGroup {
		return nil
	}
	return []string{id}
}

// suffices reports whether absence from the listing is proof for this node.
func (l *listing) suffices(node *fleet.Node) bool {
	return l.settled && cloud.JoinedBefore(node, l.began.Add(-listingLag), l.clockStepped)
}

// namedVM gives the VM of a Uniform set that the node's hostname stands for.
func (l *listing) namedVM(node *fleet.Node) (string, bool) {
	if !l.known || l.Flexible {
		return "", false
	}
	number, ok := instanceOfHostname(&l.Set, node.ShortName())
	if !ok {
		return "", false
	}
	return memberID(l.ID, number), true
}

// adoptedVM gives the places where an adopted node's VM could be, and whether it could only be a member
// of a Uniform set. Any other VM can be detached from its set, and live.
func (l *listing) adoptedVM(node *fleet.Node, adoption fleet.Adoption) (ids []string, member bool) {
	if adoption.VM == "" {
		if id, named := l.namedVM(node); named {
			return []string{id}, true
		}
		return nil, l.known && !l.Flexible
	}
	standalone := standaloneID(l.ID, adoption.VM)
	number, numbered := instanceOfVMName(l.name(), adoption.VM)
	switch {
	case !numbered || l.Flexible:
		return []string{standalone}, false
	case l.missing: // its mode went with it
		return []string{memberID(l.ID, number), standalone}, false
	default:
		return []string{memberID(l.ID, number)}, true
	}
}

// ask reads the VMs, and stops at the first answer that is neither a VM nor "not found".
func (l *listing) ask(ctx context.Context, api API, ids []string) error {
	found, codes := make([]*VM, len(ids)), make([]string, len(ids))
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(parallelReads)
	for i, id := range ids {
		reads.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			vm, err := api.VM(ctx, id)
			if codes[i] = cloud.Code(err); isNotFound(codes[i]) || codes[i] == parentNotFound {
				return nil
			}
			found[i] = &vm
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return fmt.Errorf("read a VM of scale set %q: %w", l.name(), err)
	}
	for i, id := range ids {
		if l.answers[strings.ToLower(id)] = codes[i]; found[i] != nil {
			l.found(id, *found[i])
		}
	}
	return nil
}

// found takes in a VM that the listing left out, or showed only in part.
func (l *listing) found(id string, vm VM) {
	if !strings.EqualFold(id, standaloneID(l.ID, nameOf(id))) {
		vm.InstanceID = nameOf(id)
	} else if vm.Name == "" {
		vm.Name = nameOf(id)
	}
	if l.vm(id) == nil && l.instance(&vm).Group == l.key {
		l.settled = false
	}
	l.put(id, vm)
}
