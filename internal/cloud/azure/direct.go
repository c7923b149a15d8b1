package azure

import (
	"context"
	"fmt"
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
)

// question is a VM that must be read directly to judge a node.
type question struct{ node, vm string }

// A set's direct reads back off apart from its listing, or each good listing would reset their rest.
func directKey(l *listing) string { return l.key + "/direct" }

// readDirectly asks for each VM whose absence from a listing proves too little.
func (s *survey) readDirectly(ctx context.Context) {
	p := s.provider
	// A VM that turns up shows that its listing was short, which raises more questions.
	for asked := true; asked; {
		asked = false
		s.reindex()
		for _, l := range s.listings {
			if ids := s.unasked(l); len(ids) > 0 {
				asked = true
				l.err = p.backoff.Do(directKey(l), func() error { return l.ask(ctx, p.api, ids) })
			}
		}
	}
	// Beside a Uniform set too: a claim may fit a plain VM, or one that was detached from a set since deleted.
	for _, l := range s.listings {
		if l.known && l.err == nil && slices.ContainsFunc(s.nodes, s.needsNeighbours) {
			l.err = p.backoff.Do(directKey(l), func() (err error) {
				if l.neighbours, err = p.api.ResourceGroupVMs(ctx, resourceGroupOf(l.ID)); err != nil {
					return fmt.Errorf("list the VMs beside scale set %q: %w", l.name(), err)
				}
				return nil
			})
			s.reindex()
		}
	}
}

// absent reports whether a direct read, in this survey or an earlier one, found no such VM for this node.
func (s *survey) absent(l *listing, node *fleet.Node, id string) bool {
	q := question{node.ID, strings.ToLower(id)}
	askedAt, absent := s.provider.absent[q]
	// The node's own VM stays gone, but a restored disk may have taken its name, and only a complete listing would show that.
	absent = absent && (l.settled || l.missing || s.now.Sub(askedAt) < answerLife)
	if code, asked := l.answers[q.vm]; asked {
		// A set that vanished in mid-survey says nothing of a node that was only presumed to be its own.
		askedAt, absent = s.now, isNotFound(code) || code == parentNotFound && node.Adopted()
	}
	// A Ready node that was never adopted is evidence against the answer, so ask again for it next time.
	if absent && (node.Adopted() || node.State == fleet.NodeDown) {
		s.stillAbsent[q] = askedAt
	}
	return absent
}

func (s *survey) needsNeighbours(node fleet.Node) bool {
	return !node.Adopted() && s.provider.scope.Claims.Cover(&node) && s.byLabelOrName(&node).Match == fleet.NoMatch
}

func (s *survey) unasked(l *listing) []string {
	if l.err != nil {
		return nil
	}
	var ids []string
	for i := range s.nodes {
		for _, id := range s.vmsToRead(l, &s.nodes[i]) {
			if _, asked := l.answers[strings.ToLower(id)]; !asked && !s.absent(l, &s.nodes[i], id) {
				l.answers[strings.ToLower(id)] = ""
				ids = append(ids, id)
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
		if member && s.listingSuffices(l, node) {
			return nil
		}
		return ids
	}
	id, named := l.namedVM(node)
	if !named || l.vm(id) != nil || s.listingSuffices(l, node) || node.Adopted() && node.State == fleet.NodeDown {
		return nil
	}
	return []string{id}
}

// listingSuffices reports whether absence from the listing is proof for this node.
func (s *survey) listingSuffices(l *listing, node *fleet.Node) bool {
	return l.settled && s.now.Sub(node.Joined) > listingLag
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
	if l.vm(id) == nil && l.instance(&vm, 0).Group == l.key {
		l.settled = false
	}
	l.put(id, vm)
}
