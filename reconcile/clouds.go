package reconcile

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/policy"
)

// cloudView is the last survey of every cloud.
type cloudView struct {
	reader   *cloud.Reader
	surveys  []fleet.Survey
	nextRead time.Time
	byID     map[string]*fleet.Group
	// changed holds the ids of the groups that have been written to since.
	changed map[string]bool
	paused  bool
}

func newCloudView(providers []cloud.Provider) cloudView {
	return cloudView{reader: cloud.NewReader(providers...), changed: map[string]bool{}}
}

// notePause has the clouds read afresh after a pause, which is when operators move disks and recreate machines.
func (c *cloudView) notePause(paused bool) {
	if c.paused && !paused {
		c.reader.Distrust()
	}
	c.paused = paused
}

// survey asks every cloud, and gives the ids of the groups that have a new reading.
func (c *cloudView) survey(ctx context.Context, request cloud.Request) (reread []string) {
	maps.Copy(c.changed, request.Needed)
	request.Needed, c.changed = c.changed, map[string]bool{}
	c.surveys, c.nextRead = c.reader.Read(ctx, request)
	before := c.byID
	c.byID = make(map[string]*fleet.Group, len(before))
	for _, group := range c.groups() {
		c.byID[group.ID] = group
		if last, known := before[group.ID]; !known || !last.ReadAt.Equal(group.ReadAt) {
			reread = append(reread, group.ID)
		}
	}
	return reread
}

func (c *cloudView) groups() []*fleet.Group {
	var groups []*fleet.Group
	for _, survey := range c.surveys {
		for i := range survey.Groups {
			groups = append(groups, &survey.Groups[i])
		}
	}
	return groups
}

func (c *cloudView) providerOf(groupID string) cloud.Provider {
	return c.reader.ProviderOf(c.byID[groupID])
}

// readClouds surveys the clouds, and reports whether any group has a new reading.
func (p *pass) readClouds(ctx context.Context, needed map[string]bool) (changed bool, err error) {
	request := p.reads
	request.Nodes = p.snapshot.Nodes
	request.Claims = p.config.Settings.Claims
	request.Needed = needed
	request.Clock, request.ClockStepped = p.clock.now, p.snapshot.ClockStepped
	request.Notices = p.config.Settings.Drain
	request.All = !p.surveyed && request.Audit == 0
	request.Audit = cmp.Or(request.Audit, defaultAudit)
	if p.lifetime != nil { // the service's reads outlast the pass
		ctx = p.lifetime
	}
	p.config.Progress("reading the cloud")
	reread := p.clouds.survey(ctx, request)
	for _, id := range reread {
		p.fresh[id] = true
	}
	for id := range p.clouds.byID {
		// Unless the service is asking, the survey has waited for all that was asked of it.
		awaited := request.Wake == nil && (request.All || needed[id])
		p.fresh[id] = p.fresh[id] || awaited
	}
	p.snapshot.Surveys, p.surveyed = p.clouds.surveys, true
	if err := ctx.Err(); err != nil {
		return false, fmt.Errorf("read the cloud: %w", err)
	}
	return len(reread) > 0, nil
}

// awaitedGroups lists the groups whose next reading a verdict's step waits for. A step rests only on readings that are
// new in this pass, or that came after it fell due: two slow groups may never both be new in one pass.
func (p *pass) awaitedGroups(v *policy.Verdict) []string {
	stale := v.Guard == policy.GuardStale
	if v.Expires.IsZero() || v.Step == policy.NoStep && !stale {
		return nil
	}
	since, waited := p.dueSince[attempt{v.Node.ID, v.Step}]
	return slices.DeleteFunc(slices.Clone(v.Finding.Groups), func(id string) bool {
		group, surveyed := p.clouds.byID[id]
		if !surveyed {
			return true
		}
		readSinceDue := waited && group.ReadAt.After(since)
		return !stale && (p.fresh[id] || readSinceDue)
	})
}

// noteWaitingSteps remembers the steps that are left to a later pass for want of a reading.
func (p *pass) noteWaitingSteps(verdicts []policy.Verdict) {
	waiting := map[attempt]time.Time{}
	for i := range verdicts {
		if v := &verdicts[i]; p.isDue(v) && len(p.awaitedGroups(v)) > 0 {
			step := attempt{v.Node.ID, v.Step}
			waiting[step] = cmp.Or(p.dueSince[step], p.began)
		}
	}
	p.dueSince = waiting
}

// groupsToRead gives the groups that must be read before the plan is acted on.
func (p *pass) groupsToRead(plan policy.Plan) map[string]bool {
	needed := map[string]bool{}
	if p.DryRun {
		return needed
	}
	for i := range plan.Verdicts {
		if v := &plan.Verdicts[i]; p.isDue(v) || v.Guard == policy.GuardStale && p.concerns(v.Node.ID) {
			for _, id := range p.awaitedGroups(v) {
				needed[id] = true
			}
		}
	}
	for _, instance := range plan.Unattended {
		if p.only == nil && !p.hooks.released(instance.ID) && !p.fresh[instance.Group] {
			needed[instance.Group] = true
		}
	}
	return needed
}
