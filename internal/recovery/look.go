package recovery

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/backup"
	"github.com/nodekeeper/nodekeeper/internal/join"
	"github.com/nodekeeper/nodekeeper/swarm"
)

// Host is this machine's engine.
type Host interface {
	DescribeFolder(ctx context.Context) (fleet.SwarmFolder, error)
	// Answering gives those of the addresses that accept a connection.
	Answering(ctx context.Context, addresses []string) []string
	// Job gives the unfinished recovery, or nil.
	Job(ctx context.Context) (*Job, error)

	// Begin fails if there is an unfinished recovery.
	Begin(ctx context.Context, job *Job) error
	// Leave takes a worker out of its swarm. A manager refuses.
	Leave(ctx context.Context) error
	ClearFolder(ctx context.Context) error
	ForceNewCluster(ctx context.Context, advertise netip.AddrPort) error
	// Settle takes the steps that must come between the forced new cluster and the first promotion. It can be repeated.
	Settle(ctx context.Context, job *Job) error
	End(ctx context.Context) error
}

// Backups are the swarm's backups, and the way between them and the host.
type Backups interface {
	// Describe checks the named backup, or else the newest of the swarm that opens. It gives nil if there is none.
	Describe(ctx context.Context, swarm, name string) (*backup.Manifest, error)
	// Open is Describe for a backup that is about to be used.
	Open(ctx context.Context, swarm, name string) (*Copy, error)
	// SaveSurvivor backs up the host's own folder, and gives the backup's name.
	SaveSurvivor(ctx context.Context) (string, error)
}

// Copy is a backup that has been downloaded and checked.
type Copy struct {
	Name     string
	Manifest backup.Manifest
	Skipped  []string // what is wrong with each newer one
	Extract  func(ctx context.Context) error
	Close    func()
}

// Cloud proves that machines are gone.
type Cloud interface {
	Locate(ctx context.Context) (Place, error)
	// Prove gives a fate for each machine's id.
	Prove(ctx context.Context, machines []fleet.Voter) (map[string]Fate, error)
}

// Recoverer looks, and acts on what Decide makes of that. One goroutine uses it.
type Recoverer struct {
	Order
	Host    Host
	Backups Backups
	Store   backup.Store
	Cloud   Cloud
	// Record reads the join record. It is nil with no join.secret.
	Record func(ctx context.Context) (*join.Record, error)
	// Report is told of each step.
	Report func(kind, message string)
	Now    func() time.Time

	leaderlessSince time.Time
	goneSince       map[proof]time.Time
	reported        []string // the kinds of trouble, in this outage
}

// Look reads the facts. It stops at those that settle the decision, so that a worker never calls on a store that it has no right to.
func (r *Recoverer) Look(ctx context.Context, engine *swarm.Membership) (f *Facts, err error) {
	f = &Facts{Order: r.Order, Engine: *engine}
	defer func() {
		f.Now = r.Now()
		f.LeaderlessSince = cmp.Or(r.leaderlessSince, f.Now)
	}()
	if f.Job, err = r.Host.Job(ctx); err != nil {
		return f, err
	}
	if f.Job == nil && f.hasLeader() {
		return f, nil
	}
	// An operator's word, and a recovery that has begun, need no cloud. It only adds which machine this is.
	if f.Place, err = r.Cloud.Locate(ctx); err != nil && f.needsPlace() {
		return f, err
	}
	if f.Job == nil && !f.Vouched && f.Place.Unfit != "" {
		return f, nil
	}
	if f.Folder, err = r.Host.DescribeFolder(ctx); err != nil {
		return f, err
	}
	if f.Job != nil {
		r.lookAgainForManagers(ctx, f)
		return f, nil
	}
	if err := r.readRecord(ctx, f); err != nil {
		return f, err
	}
	if err := r.readStore(ctx, f); err != nil {
		return f, err
	}
	return f, r.readProofs(ctx, f)
}

// lookAgainForManagers checks an operator's word once more before it is acted on again. The swarm may have gone on since.
// A recovery that has begun needs neither the record nor the store, so a failed read only adds no addresses to check.
func (r *Recoverer) lookAgainForManagers(ctx context.Context, f *Facts) {
	if f.Job.ByAgent || f.hasLeader() {
		return
	}
	if r.Record != nil {
		f.Record, _ = r.Record(ctx)
	}
	f.Backup, _ = r.Backups.Describe(ctx, f.Job.Swarm, "")
	f.Answering = r.Host.Answering(ctx, f.otherManagers())
}

func (f *Facts) needsPlace() bool { return f.ByAgent || f.Job == nil && !f.Vouched }

func (r *Recoverer) readRecord(ctx context.Context, f *Facts) (err error) {
	f.Swarm = f.Folder.ClusterID
	if r.Record == nil {
		return nil
	}
	f.RecordReadAt = r.Now()
	if f.Record, err = r.Record(ctx); err != nil {
		return fmt.Errorf("read the join record: %w", err)
	}
	f.Swarm = cmp.Or(f.Record.Swarm, f.Swarm)
	return nil
}

func (r *Recoverer) readStore(ctx context.Context, f *Facts) (err error) {
	// A manager that is vouched for needs no backup, which is then read only for more managers' addresses.
	usesOwnData := f.Vouched && f.Folder.HasRaft
	if f.Backup, err = r.Backups.Describe(ctx, f.Swarm, f.From); err != nil && !usesOwnData {
		return err
	}
	if f.Backup != nil {
		f.Swarm = cmp.Or(f.Swarm, f.Backup.Swarm)
	}
	if f.Record == nil || f.Swarm == "" {
		return nil
	}
	if f.StoreID, err = backup.ReadID(ctx, r.Store); err != nil {
		return err
	}
	f.Claim, f.Statements, err = readClaims(ctx, r.Store, f.Swarm)
	return err
}

func (r *Recoverer) readProofs(ctx context.Context, f *Facts) (err error) {
	if f.Vouched {
		f.Answering = r.Host.Answering(ctx, f.otherManagers())
	}
	if f.Record == nil {
		return nil
	}
	// An operator vouches for the managers, but not for another machine that may be recovering the swarm just now.
	open := f.openClaim()
	hasRivalToProve := open != nil && !f.isSelf(open) && f.Place.Machine.Instance != ""
	if f.Vouched && !hasRivalToProve {
		return nil
	}
	if f.Fates, err = r.Cloud.Prove(ctx, f.machinesToProve()); err != nil {
		return err
	}
	r.dateProofs(f)
	return nil
}

// proof is what is known of a machine that is gone.
type proof struct {
	machine string
	// diskIsGone is false while another machine may have its disk, and so may lead and write the join record in its place.
	diskIsGone bool
}

// dateProofs starts the wait for the join record again once the last machine that could have had a voter's disk is out of the way.
func (r *Recoverer) dateProofs(f *Facts) {
	since := map[proof]time.Time{}
	for id, fate := range f.Fates {
		if fate.Gone {
			known := proof{id, f.whyNotGone(fleet.Voter{Instance: id}) == ""}
			fate.GoneSince = cmp.Or(r.goneSince[known], r.Now())
			since[known] = fate.GoneSince
			f.Fates[id] = fate
		}
	}
	r.goneSince = since
}
