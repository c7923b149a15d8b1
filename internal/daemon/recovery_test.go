package daemon

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/backup"
	"github.com/nodekeeper/nodekeeper/internal/gate"
	"github.com/nodekeeper/nodekeeper/internal/join"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/policy"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

func turnWith(nodes ...fleet.Node) *reconcile.Turn {
	group := &fleet.Group{}
	report := &reconcile.Report{Time: time.Now(), Groups: []reconcile.GroupReport{{ID: "g", Group: group}}}
	for i := range nodes {
		machine := fleet.Instance{ID: "i-" + nodes[i].ID, State: fleet.Running}
		nodes[i].Spec = nodes[i].WithLabels(fleet.Adoption{Owner: "default", Group: "g", Instance: machine.ID}.Labels())
		report.Nodes = append(report.Nodes, reconcile.NodeReport{Verdict: &policy.Verdict{Node: &nodes[i], Finding: &fleet.Finding{Machine: machine}}})
		group.Instances = append(group.Instances, machine)
	}
	return &reconcile.Turn{Gate: &gate.Gate{}, Leader: true, Report: report}
}

func TestANodeThatSomeoneElseRemovedIsFenced(t *testing.T) {
	world := sim.New()
	p := &publishing{Link: world.Connect(world.Control), token: "token"}
	publisher := NewPublisher("swarm-join", p, p)
	before := turnWith(fleet.Node{ID: "byhand"}, fleet.Node{ID: "bycleanup"}, fleet.Node{ID: "terminated"})
	before.Report.Nodes[2].Verdict.Finding.Machine.State = fleet.Terminating
	publisher.observe("default", before)

	cleanedUp := store.Removal{ID: "bycleanup", Class: string(policy.Failed), Time: time.Now(), Labels: before.Report.Nodes[1].Verdict.Node.Labels}
	if err := store.Settle(t.Context(), p, nil, []store.Removal{cleanedUp}, nil, time.Now()); err != nil {
		t.Fatal(err)
	}
	after := turnWith()
	after.Report.Groups = before.Report.Groups
	// The second is a copy that takes the lease later, and finds the secret emptied.
	for _, publisher := range []*Publisher{publisher, NewPublisher("swarm-join", p, p)} {
		p.value = ""
		publisher.observe("default", after)
		publisher.attempt(t.Context(), func(Event) {})
		want := []join.Removed{{Node: "byhand", Instance: "i-byhand"}, {Node: "bycleanup", Instance: "i-bycleanup", Rejoin: true}}
		record, err := join.Parse(p.value)
		if err != nil || len(record.Removed) != 2 || !slices.Contains(record.Removed, want[0]) || !slices.Contains(record.Removed, want[1]) {
			t.Errorf("the secret holds %s: %v", p.value, err)
		}
	}
}

func TestACandidateIsInTheRecordBeforeItsPromotionAndStaysThere(t *testing.T) {
	world := sim.New()
	p := &publishing{Link: world.Connect(world.Control), token: "token"}
	publisher := NewPublisher("swarm-join", p, p)
	publisher.ListVoters()("store")
	candidate := &fleet.Node{ID: world.Join(&sim.Machine{}).ID}
	if err := publisher.AnnounceCandidate(t.Context(), candidate); !errors.Is(err, gate.ErrOutdated) {
		t.Errorf("with no lease it gave %v", err)
	}
	publisher.observe("default", turnWith())
	p.fault = errors.New("denied")
	if err := publisher.AnnounceCandidate(t.Context(), candidate); !errors.Is(err, p.fault) {
		t.Errorf("with no secret it gave %v", err)
	}
	p.fault = nil
	err := publisher.AnnounceCandidate(t.Context(), candidate)
	announced := p.value
	publisher.attempt(t.Context(), func(Event) {})
	if record, _ := join.Parse(announced); err != nil || !record.HasVoter(candidate.ID) || record.Store != "store" || p.value != announced {
		t.Errorf("the secret held %s, and then %s: %v", announced, p.value, err)
	}
}

// counting is a manager that counts the copies that are asked of it.
type counting struct {
	*publishing
	copies  int
	changed func()
}

func (c *counting) CopyFolder(_ context.Context, read func(fleet.SwarmFolder, io.Reader) error) error {
	if err := c.do(func() { c.copies++ }); err != nil {
		return err
	}
	return read(fleet.SwarmFolder{ClusterID: "ours", NodeID: "boss", HasRaft: true}, managersFolder())
}

func (c *counting) WatchObjects(ctx context.Context, changed func()) error {
	_ = c.do(func() { c.changed = changed })
	<-ctx.Done()
	return ctx.Err()
}

func (*counting) RemoveLeftovers(context.Context) error { return nil }

func TestWhenTheServiceTakesBackups(t *testing.T) {
	folder, key := backup.Folder(t.TempDir()), &publishing{}
	synctest.Test(t, func(t *testing.T) {
		world := sim.New()
		c := &counting{publishing: &publishing{Link: world.Connect(world.Control)}}
		b := &Backups{Swarm: c, Interval: time.Hour, Keep: time.Hour, Vault: func(g *gate.Gate) *backup.Vault {
			return &backup.Vault{Store: backup.Gated(folder, g, gate.KeepAlive), Key: backup.KeySecret("key", key, g)}
		}}
		go b.watch(t.Context())
		var trouble troubleList
		go b.run(t.Context(), NewMetrics("test"), func(e Event) {
			if trouble.noteSideEvent(&e) && e.Notify {
				_ = c.do(func() { c.events = append(c.events, e.Type) })
			}
		})
		// Each stage has a turn every ten seconds.
		stage := func(name string, length time.Duration, turn *reconcile.Turn, eachTurn func(), copies int, events ...string) {
			for range length / (10 * time.Second) {
				b.observe(turn)
				_ = c.do(eachTurn)
				time.Sleep(10 * time.Second)
			}
			synctest.Wait()
			_ = c.do(func() {
				if c.copies != copies || !slices.Equal(c.events, events) {
					t.Errorf("%s: %d backups and %v, not %d and %v", name, c.copies, c.events, copies, events)
				}
				c.copies, c.events = 0, nil
			})
		}
		nothing, leading := func() {}, turnWith(fleet.Node{ID: "a"})
		paused := turnWith(fleet.Node{ID: "a"})
		paused.Pause = &fleet.Pause{}

		stage("a standby", time.Hour, &reconcile.Turn{}, nothing, 0)
		stage("a new leader", 59*time.Minute, leading, nothing, 1)
		stage("the interval, in a pause", 5*time.Minute, paused, nothing, 1)
		stage("a node's spec", 5*time.Minute, turnWith(fleet.Node{ID: "a", Spec: fleet.Spec{Role: fleet.Manager}}), nothing, 1)
		stage("many changes", 5*time.Minute, leading, func() { c.changed() }, 5)
		stage("failing", 3*time.Minute, leading, func() { c.fault = errors.New("denied") }, 3, "backup-error-started")
		if shown := b.standing(); !strings.Contains(fmt.Sprint(shown.Err), "denied") || shown.Last.IsZero() {
			t.Errorf("the page gets %+v", shown)
		}
		if known := b.forDoctor(true); known.Last.IsZero() || !known.Autolock {
			t.Errorf("the checks get %+v", known)
		}
		stage("mended", 5*time.Minute, leading, func() { c.fault = nil }, 1, "backup-error-ended")
		stage("no quorum", time.Minute, &reconcile.Turn{SwarmErr: fleet.ErrNoQuorum}, nothing, 0)
		if shown := b.standing(); shown.Last.IsZero() {
			t.Errorf("with no quorum, the page gets %+v", shown)
		}
	})
	if stored, _ := filepath.Glob(filepath.Join(string(folder), "ours", "*")); len(stored) != 8 {
		t.Errorf("all but the first, which is over an hour old, should be kept: %v", stored)
	}
}

func managersFolder() io.Reader {
	var archive bytes.Buffer
	files := tar.NewWriter(&archive)
	for _, name := range []string{"certificates/swarm-node.crt", "certificates/swarm-node.key", "certificates/swarm-root-ca.crt", "raft/wal-v3-encrypted/0.wal"} {
		_ = files.WriteHeader(&tar.Header{Name: "swarm/" + name, Size: 1}) // a backup that lacks a file fails its test
		_, _ = files.Write([]byte("x"))
	}
	_ = files.Close()
	return &archive
}
