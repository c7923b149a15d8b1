package recovery

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/swarm"
)

// Act takes the step that Decide chose for these facts. If it is interrupted anywhere, the next Look and Act carry on.
func (r *Recoverer) Act(ctx context.Context, f *Facts, d Decision) error {
	switch d.Action {
	case Declare:
		return r.declare(ctx, f)
	case Force:
		return r.force(ctx, f, d)
	case Restore:
		return r.restore(ctx, f, d)
	case Resume:
		job := *f.Job
		if f.correctsAddress() {
			job.Advertise = f.Advertise
		}
		return r.forceAndFinish(ctx, &job)
	case Finish:
		return r.finish(ctx, f.Job)
	case Discard:
		return r.discard(ctx, f)
	default:
		return fmt.Errorf("nothing carries out the step %q", d.Action)
	}
}

// declare saves a manager's data first, since Docker deletes that as soon as it reaches the winner's new cluster.
// Docker then takes it into the new raft, at a time of its own. So nothing here has it leave: that could cost the new quorum.
func (r *Recoverer) declare(ctx context.Context, f *Facts) error {
	if f.Folder.HasRaft {
		if err := r.saveSurvivor(ctx); err != nil {
			return err
		}
	}
	return writeStatement(ctx, r.Store, f)
}

func (r *Recoverer) saveSurvivor(ctx context.Context) error {
	name, err := r.Backups.SaveSurvivor(ctx)
	if err != nil {
		return fmt.Errorf("save this manager's data first: %w", err)
	}
	r.Report("recovery-saved", "saved this manager's data as "+name)
	return nil
}

// force saves first and claims second, so that a machine which cannot save holds no claim.
func (r *Recoverer) force(ctx context.Context, f *Facts, d Decision) error {
	if err := r.saveSurvivor(ctx); err != nil {
		return err
	}
	job := &Job{Node: f.Folder.NodeID, Advertise: f.ownAddress()}
	if err := r.begin(ctx, f, d, job); err != nil {
		return err
	}
	return r.forceAndFinish(ctx, job)
}

// ownAddress keeps the address and the port at which the workers know a surviving manager.
func (f *Facts) ownAddress() netip.AddrPort {
	if f.Advertise.IsValid() && !f.ByAgent {
		return f.Advertise
	}
	port := uint16(fleet.RaftPort)
	for _, peer := range f.Engine.Peers {
		if known, err := netip.ParseAddrPort(peer.Address); err == nil && peer.Node == f.Engine.NodeID {
			port = known.Port()
		}
	}
	return netip.AddrPortFrom(f.Engine.Address, port)
}

// restore checks the whole backup before it claims, or changes anything on the engine.
func (r *Recoverer) restore(ctx context.Context, f *Facts, d Decision) error {
	opened, err := r.Backups.Open(ctx, f.Swarm, f.From)
	if err != nil {
		return err
	}
	if opened == nil {
		return errBackupChanged
	}
	defer opened.Close()
	// A newer backup shows that some manager has had a leader since the proofs were made.
	if !opened.Manifest.Taken.Equal(f.Backup.Taken) {
		return errBackupChanged
	}
	for _, why := range opened.Skipped {
		r.Report("recovery-skipped", why)
	}
	job := &Job{Node: opened.Manifest.Node, Backup: opened.Name, Taken: opened.Manifest.Taken, Advertise: f.Advertise}
	if err := r.begin(ctx, f, d, job); err != nil {
		return err
	}
	if err := r.Host.Leave(ctx); err != nil {
		return err
	}
	if err := opened.Extract(ctx); err != nil {
		return err
	}
	return r.forceAndFinish(ctx, job)
}

var errBackupChanged = errors.New("the backups in the store changed just before the restore")

func (r *Recoverer) begin(ctx context.Context, f *Facts, d Decision, job *Job) (err error) {
	job.Swarm = f.Swarm
	job.Machine = f.Place.Machine
	job.ByAgent = f.ByAgent
	job.Began = r.Now()
	job.Peers = f.Engine.Peers
	if f.Record != nil {
		if job.Generation, err = takeClaim(ctx, r.Store, f); err != nil {
			return err
		}
	}
	if err := r.Host.Begin(ctx, job); err != nil {
		return err
	}
	r.Report("recovery-started", fmt.Sprintf("recovering swarm %s on %s, since %s", job.Swarm, f.Engine.Hostname, d.Reason))
	return nil
}

func (r *Recoverer) forceAndFinish(ctx context.Context, job *Job) error {
	if err := r.Host.ForceNewCluster(ctx, job.Advertise); err != nil {
		return err
	}
	r.Report("recovery-forced", "forced a new cluster, whose only manager is node "+job.Node)
	return r.finish(ctx, job)
}

func (r *Recoverer) finish(ctx context.Context, job *Job) error {
	if err := r.Host.Settle(ctx, job); err != nil {
		return err
	}
	// The new cluster has a leader, which may promote others before the next look. So the waits for a second recovery start afresh.
	r.leaderlessSince, r.goneSince = r.Now(), nil
	if err := r.Host.End(ctx); err != nil {
		return err
	}
	r.Report("recovery-finished", job.outcome())
	return nil
}

func (j *Job) outcome() string {
	if !j.restores() {
		return fmt.Sprintf("recovered swarm %s from the data of its surviving manager, node %s", j.Swarm, j.Node)
	}
	return fmt.Sprintf("restored swarm %s from the backup %s; changes made after %s are lost", j.Swarm, j.Backup, j.Taken.UTC().Format(time.RFC3339))
}

// discard deletes only files that this restore wrote. It began on a folder with no raft data, and no other node's has come since.
func (r *Recoverer) discard(ctx context.Context, f *Facts) error {
	isOurs := f.Folder.NodeID == f.Job.Node || f.Folder.NodeID == ""
	if f.Job.restores() && f.Engine.State == swarm.Inactive && isOurs {
		if err := r.Host.ClearFolder(ctx); err != nil {
			return err
		}
	}
	return r.Host.End(ctx)
}
