package store

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"sync"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

const (
	leasePrefix = "nodekeeper.lease."
	kindLease   = "lease"
	labelOwner  = "nodekeeper.owner"
	labelToken  = "nodekeeper.token"
)

var plainName = regexp.MustCompile(`^[a-z0-9]([a-z0-9_-]{0,38}[a-z0-9])?$`)

// leaseName makes a legal config name of any owner's. The engine compares names without regard to case.
func leaseName(owner string) string {
	if plainName.MatchString(owner) {
		return leasePrefix + owner
	}
	return fmt.Sprintf("%sx.%.8x", leasePrefix, sha256.Sum256([]byte(owner)))
}

// Lease elects one of the copies that share an owner's name. It compares no clocks: a copy takes over
// once it has seen the lease unchanged for its whole life, and the holder stops before that.
// Tend and Release are for one goroutine; the other methods are safe for any.
type Lease struct {
	records Records
	owner   string
	holder  string
	token   string // tells this process from an earlier one on the same host
	life    time.Duration

	seen    string // the object and version last read
	seenAt  time.Time
	renewed time.Time

	mu         sync.Mutex
	validUntil time.Time
	current    *fleet.Lease
	yielding   bool
	lastResort bool
}

// NewLease prepares a lease for the copy that calls itself holder.
func NewLease(records Records, owner, holder string, life time.Duration) *Lease {
	return &Lease{records: records, owner: owner, holder: holder, token: rand.Text(), life: life}
}

// Interval is how often to call Tend.
func (l *Lease) Interval() time.Duration { return min(l.life/6, 2*time.Second) }

// Held reports whether this copy may write just now.
func (l *Lease) Held() bool {
	_, held := l.Term()
	return held
}

// Term is Held, with the time by which a write must have ended: halfway from when this copy stops to when another may start.
func (l *Lease) Term() (safeUntil time.Time, held bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.validUntil.Add(l.life / 10), time.Now().Before(l.validUntil) && (!l.yielding || l.lastResort)
}

// Yield says whether this copy would rather another held the lease. If none takes it, this one takes it back.
func (l *Lease) Yield(yielding bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.yielding, l.lastResort = yielding, l.lastResort && yielding
}

// LastResort reports whether this copy yielded, and no other took over.
func (l *Lease) LastResort() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lastResort
}

// AwaitsSuccessor reports whether this copy yields, and has seen no other take the lease.
func (l *Lease) AwaitsSuccessor() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	untaken := l.current != nil && (l.current.Holder == "" || l.current.Holder == l.holder)
	return l.yielding && untaken
}

// Current is the lease as it was last read, or nil.
func (l *Lease) Current() *fleet.Lease {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.current
}

// Tend reads the lease, and then renews, takes or gives it up, as is due.
func (l *Lease) Tend(ctx context.Context, engineNow time.Time) error {
	record, found, err := find(ctx, l.records, leaseName(l.owner))
	if err != nil {
		return err
	}
	var stated *fleet.Lease
	if found {
		stated, err = parseLease(&record)
	}
	mine := err == nil && found && record.Labels[labelToken] == l.token
	if version := fmt.Sprint(record.ID, "@", record.Version); version != l.seen {
		l.seen, l.seenAt = version, time.Now()
	}

	l.mu.Lock()
	l.current = stated
	if !mine {
		l.validUntil, l.lastResort = time.Time{}, false
	}
	yielding := l.yielding && !l.lastResort
	l.mu.Unlock()

	switch {
	case err != nil:
		return err
	case mine && yielding:
		return l.vacate(ctx, record)
	case mine && time.Since(l.renewed) >= l.life/3:
		return l.claim(ctx, record, stated.Since, false)
	case !mine && time.Since(l.seenAt) >= l.patience(stated, yielding):
		return l.claim(ctx, record, engineNow, yielding)
	default:
		return nil
	}
}

// patience is how long another's lease must stand still. The holder may have been given a longer life than this copy.
func (l *Lease) patience(stated *fleet.Lease, yielding bool) time.Duration {
	var wait time.Duration
	if stated != nil && stated.Holder != "" {
		wait = max(l.life, stated.Expires.Sub(stated.Renewed))
	}
	if yielding {
		wait += l.life
	}
	return wait
}

func (l *Lease) claim(ctx context.Context, record fleet.Record, since time.Time, lastResort bool) error {
	labels := map[string]string{labelOwner: l.owner, labelHolder: l.holder, labelToken: l.token, labelSince: formatTime(since), labelLife: l.life.String()}
	began := time.Now() // no other copy can have seen this write before it was sent
	var err error
	if record.ID == "" {
		_, err = l.records.CreateRecord(ctx, newRecord(leaseName(l.owner), kindLease, labels))
	} else {
		err = l.records.RelabelRecord(ctx, relabelled(record, labels))
	}
	if raced(err) {
		return nil
	}
	if err != nil {
		return err
	}
	l.renewed = began
	l.mu.Lock()
	defer l.mu.Unlock()
	l.validUntil, l.lastResort = began.Add(l.life*4/5), l.lastResort || lastResort
	l.current = &fleet.Lease{Name: l.owner, Holder: l.holder, Since: since, Renewed: since, Expires: since.Add(l.life)}
	return nil
}

// Release gives the lease up, if this copy has it, so that another need not wait for it to run out.
func (l *Lease) Release(ctx context.Context) error {
	record, found, err := find(ctx, l.records, leaseName(l.owner))
	if !found || record.Labels[labelToken] != l.token {
		return err
	}
	return l.vacate(ctx, record)
}

func (l *Lease) vacate(ctx context.Context, record fleet.Record) error {
	l.mu.Lock()
	l.validUntil, l.renewed = time.Time{}, time.Time{}
	l.mu.Unlock()
	if err := l.records.RelabelRecord(ctx, relabelled(record, map[string]string{labelHolder: "", labelToken: ""})); !raced(err) {
		return err
	}
	return nil
}

func parseLease(record *fleet.Record) (*fleet.Lease, error) {
	if err := checkFormat(record, kindLease); err != nil {
		return nil, err
	}
	since, sinceErr := time.Parse(time.RFC3339, record.Labels[labelSince])
	life, lifeErr := time.ParseDuration(record.Labels[labelLife])
	if sinceErr != nil || lifeErr != nil {
		return nil, damaged(record, errors.New("its times cannot be read"))
	}
	return &fleet.Lease{Name: record.Labels[labelOwner], Holder: record.Labels[labelHolder], Since: since, Renewed: record.Updated, Expires: record.Updated.Add(life)}, nil
}

// Leases lists every owner's lease. Those that can be read come with the error about the others.
func Leases(ctx context.Context, records Records) ([]fleet.Lease, error) {
	listed, err := records.Records(ctx, leasePrefix)
	leases := []fleet.Lease{}
	for i := range listed {
		lease, leaseErr := parseLease(&listed[i])
		if err = errors.Join(err, leaseErr); lease != nil {
			leases = append(leases, *lease)
		}
	}
	return leases, err
}
