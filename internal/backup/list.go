package backup

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"time"
)

const (
	timeInName = "20060102T150405.000Z"
	extension  = ".tar.gz.age"
)

var namePattern = regexp.MustCompile(`^([0-9a-z]+)/(\d{8}T\d{6}\.\d{3}Z)(?:-survivor-([0-9a-z]+))?\.tar\.gz\.age$`)

// Entry is one backup in a store.
type Entry struct {
	Name  string    `json:"name"`
	Swarm string    `json:"swarm"`
	Taken time.Time `json:"taken"`
	Bytes int64     `json:"bytes"`
	// Survivor is the node that saved this copy while it had no leader. Its data may be older than Taken, so it is restored only by name.
	Survivor string `json:"survivor,omitempty"`
}

func (e *Entry) makeName() string {
	name := e.Swarm + "/" + e.Taken.UTC().Format(timeInName)
	if e.Survivor != "" {
		name += "-survivor-" + e.Survivor
	}
	return name + extension
}

// List gives the backups of one swarm, or with "" of all, newest first. Any other object in the store is left out, and so left alone.
func List(ctx context.Context, store Store, swarm string) ([]Entry, error) {
	prefix := ""
	if swarm != "" {
		prefix = swarm + "/"
	}
	objects, err := store.List(ctx, prefix)
	if err != nil {
		return nil, fmt.Errorf("list backup.store: %w", err)
	}
	entries := []Entry{}
	for _, object := range objects {
		parts := namePattern.FindStringSubmatch(object.Name)
		if parts == nil {
			continue
		}
		if taken, err := time.Parse(timeInName, parts[2]); err == nil {
			entries = append(entries, Entry{Name: object.Name, Swarm: parts[1], Taken: taken, Bytes: object.Bytes, Survivor: parts[3]})
		}
	}
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Or(b.Taken.Compare(a.Taken), cmp.Compare(a.Name, b.Name)) })
	return entries, nil
}

// Regular leaves out the copies that survivors saved.
func Regular(entries []Entry) []Entry {
	return slices.DeleteFunc(slices.Clone(entries), func(e Entry) bool { return e.Survivor != "" })
}

// clockSlack is how far ahead of this clock a backup may be dated before that counts as a mistake.
const clockSlack = 10 * time.Minute

// MisdatedLast moves the backups that a clock dated in the future to the end, since they would pass for the newest.
func MisdatedLast(entries []Entry, now time.Time) []Entry {
	first := slices.IndexFunc(entries, func(e Entry) bool { return e.Taken.Sub(now) < clockSlack })
	if first < 0 {
		return entries
	}
	return slices.Concat(entries[first:], entries[:first])
}

// expired gives those of one swarm's backups, which come newest first, that are no longer needed.
func expired(entries []Entry, now time.Time, keep time.Duration) (old []Entry) {
	const alwaysKept, allKeptFor = 3, 24 * time.Hour
	regular, keptHours := 0, map[int64]bool{}
	for _, entry := range entries {
		age, hour := now.Sub(entry.Taken), entry.Taken.Truncate(time.Hour).Unix()
		if entry.Survivor != "" {
			if age > keep {
				old = append(old, entry)
			}
			continue
		}
		if age < 0 { // it is misdated, and must not take the place of one of the newest three
			continue
		}
		regular++
		hourIsCovered := age > allKeptFor && keptHours[hour]
		if regular > alwaysKept && (age > keep || hourIsCovered) {
			old = append(old, entry)
		}
		keptHours[hour] = true
	}
	return old
}
