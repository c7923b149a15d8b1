package backup_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/backup"
	"github.com/nodekeeper/nodekeeper/internal/gate"
	"github.com/nodekeeper/nodekeeper/internal/testing/storetest"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

type file struct {
	name, content string
	kind          byte
}

var managersFolder = []file{
	{name: "swarm/", kind: tar.TypeDir},
	{name: "swarm/certificates/swarm-node.crt", content: "certificate"},
	{name: "swarm/certificates/swarm-node.key", content: "raft-dek"},
	{name: "swarm/certificates/swarm-root-ca.crt", content: "root"},
	{name: "swarm/docker-state.json", content: "{}"},
	{name: "swarm/raft/wal-v3-encrypted/0.tmp", content: "spare"},
	{name: "swarm/raft/wal-v3-encrypted/0-0.wal", content: "log"},
	{name: "swarm/worker/tasks.db", content: "tasks"},
}

// firstManifest is a manifest as it is stored. Every later release must read it, so never edit it.
const firstManifest = `{"format": 1, "swarm": "ours", "taken": "2026-01-01T12:00:00Z", "engine": "26.1.5", "node": "boss", "autolock": false,
	"nodes": [{"node": "boss", "address": "10.0.0.4:2377", "instance": "i-1", "role": "manager", "reachability": "reachable"}, {"node": "w", "role": "worker"}]}`

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func tarOf(t *testing.T, files []file) []byte {
	t.Helper()
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	for _, f := range files {
		must(t, writer.WriteHeader(&tar.Header{Name: f.name, Typeflag: f.kind, Size: int64(len(f.content)), Mode: 0o600}))
		_, err := writer.Write([]byte(f.content))
		must(t, err)
	}
	must(t, writer.Close())
	return archive.Bytes()
}

// bench is a vault in a folder, and a manager whose folder is rotated during so many copies.
type bench struct {
	backup.Vault
	t         *testing.T
	folder    string
	key       *age.X25519Identity
	now       time.Time
	rotations int
}

func newBench(t *testing.T) *bench {
	t.Helper()
	b := &bench{t: t, folder: t.TempDir(), now: noon}
	b.Store = backup.Folder(b.folder)
	b.newKey()
	return b
}

func (b *bench) newKey() {
	var err error
	b.key, err = age.GenerateX25519Identity() //nolint:staticcheck // it is the kind that the service makes
	path := filepath.Join(b.t.TempDir(), "key")
	must(b.t, errors.Join(err, os.WriteFile(path, []byte("# made by age-keygen\n"+b.key.String()+"\n"), 0o600)))
	b.Key = backup.KeyFile(path)
}

func (b *bench) Engine(context.Context) (fleet.Engine, error) { return fleet.Engine{Time: b.now}, nil }

func (*bench) Nodes(context.Context) ([]fleet.Node, error) {
	return []fleet.Node{{ID: "boss", Raft: fleet.RaftReachable}, {ID: "away", Raft: fleet.RaftUnreachable}, {ID: "worker"}}, nil
}

func (b *bench) CopyFolder(_ context.Context, read func(fleet.SwarmFolder, io.Reader) error) error {
	err := read(fleet.SwarmFolder{ClusterID: "ours", NodeID: "boss", HasRaft: true}, bytes.NewReader(tarOf(b.t, managersFolder)))
	if b.rotations--; b.rotations >= 0 {
		return fleet.ErrConflict
	}
	return err
}

// seal makes a backup as `tar` and `age` would.
func (b *bench) seal(manifest string, files []file) []byte {
	var sealed bytes.Buffer
	encrypted, err := age.Encrypt(&sealed, b.key.Recipient())
	must(b.t, err)
	compressed := gzip.NewWriter(encrypted)
	_, err = compressed.Write(tarOf(b.t, append([]file{{name: "manifest.json", content: manifest}}, files...)))
	must(b.t, errors.Join(err, compressed.Close(), encrypted.Close()))
	return sealed.Bytes()
}

func (b *bench) put(taken time.Time, content []byte) {
	must(b.t, b.Store.Create(b.t.Context(), "ours/"+taken.Format("20060102T150405.000Z")+".tar.gz.age", bytes.NewReader(content)))
}

func (b *bench) list() []backup.Entry {
	entries, err := backup.List(b.t.Context(), b.Store, "")
	must(b.t, err)
	return entries
}

func TestABackupRestoresOnlyTheCertificatesAndRaft(t *testing.T) {
	b := newBench(t)
	b.rotations = 2
	entry, err := b.Take(t.Context(), b)
	must(t, err)
	if listed := b.list(); !slices.Equal(listed, []backup.Entry{entry}) || entry.Name != "ours/20260101T120000.000Z.tar.gz.age" {
		t.Fatalf("it took %v, and lists %v", entry, listed)
	}
	fetched, err := b.Fetch(t.Context(), entry)
	must(t, err)
	defer fetched.Close()
	if m := fetched.Manifest; len(m.Voters()) != 2 || !m.ShowsReachable("boss") || m.ShowsReachable("away") || m.ShowsReachable("worker") {
		t.Errorf("the manifest is %+v", m)
	}
	got := map[string]string{}
	must(t, fetched.Extract(func(archive io.Reader) error {
		files := tar.NewReader(archive)
		for header, err := files.Next(); err == nil; header, err = files.Next() {
			content, _ := io.ReadAll(files)
			got[header.Name] = string(content)
		}
		return nil
	}))
	want := map[string]string{
		"certificates/swarm-node.crt": "certificate", "certificates/swarm-node.key": "raft-dek", "certificates/swarm-root-ca.crt": "root",
		"raft/wal-v3-encrypted/0-0.wal": "log",
	}
	if !maps.Equal(got, want) {
		t.Errorf("it extracts %v", got)
	}
}

func TestACopyThatTheEngineKeepsRotatingIsNotStored(t *testing.T) {
	b := newBench(t)
	b.rotations = 3
	if _, err := b.Take(t.Context(), b); !strings.Contains(fmt.Sprint(err), "rotated") || len(b.list()) > 0 {
		t.Errorf("it gave %v, and stored %v", err, b.list())
	}
}

// clipping is a store that loses the end of what it is given.
type clipping struct{ backup.Store }

func (c clipping) Create(ctx context.Context, name string, body io.ReadSeeker) error {
	data, _ := io.ReadAll(body)
	_ = c.Delete(ctx, name) // and it ignores the condition
	return c.Store.Create(ctx, name, bytes.NewReader(data[:len(data)-1]))
}

func TestAStoreThatCannotBeTrustedIsFoundOut(t *testing.T) {
	b := newBench(t)
	b.Store = clipping{b.Store}
	if _, err := b.Take(t.Context(), b); !strings.Contains(fmt.Sprint(err), "read the new backup back") {
		t.Errorf("a backup gave %v", err)
	}
	if _, err := backup.EnsureID(t.Context(), b.Store); !strings.Contains(fmt.Sprint(err), "ignores conditional writes") {
		t.Errorf("the id gave %v", err)
	}
}

func TestEachBadBackupIsRefusedWithItsCause(t *testing.T) {
	with := func(extra file) func(*bench) []byte {
		return func(b *bench) []byte { return b.seal(firstManifest, append(slices.Clone(managersFolder), extra)) }
	}
	withManifest := func(old, replacement string) func(*bench) []byte {
		return func(b *bench) []byte {
			return b.seal(strings.Replace(firstManifest, old, replacement, 1), managersFolder)
		}
	}
	for name, c := range map[string]struct {
		make func(*bench) []byte
		why  string
	}{
		"a wrong key":     {func(b *bench) []byte { defer b.newKey(); return b.seal(firstManifest, managersFolder) }, "another key"},
		"not encrypted":   {func(*bench) []byte { return []byte("raft-dek\n") }, "damaged"},
		"another swarm":   {withManifest(`"ours"`, `"theirs"`), "another swarm, theirs"},
		"no manifest":     {withManifest(firstManifest, "{}"), "manifest lacks"},
		"no raft":         {func(b *bench) []byte { return b.seal(firstManifest, managersFolder[:6]) }, "lacks swarm/raft"},
		"a way up":        {with(file{name: "swarm/../../etc/passwd"}), "inside the swarm's folder"},
		"a way up inside": {with(file{name: "swarm/raft/../../x"}), "inside the swarm's folder"},
		"absolute":        {with(file{name: "/swarm/raft/x"}), "inside the swarm's folder"},
		"a neighbour":     {with(file{name: "swarm2/raft/x"}), "inside the swarm's folder"},
		"a symbolic link": {with(file{name: "swarm/raft/x", kind: tar.TypeSymlink}), "not a plain file"},
		"a hard link":     {with(file{name: "swarm/raft/x", kind: tar.TypeLink}), "not a plain file"},
	} {
		b := newBench(t)
		b.put(noon, c.make(b))
		_, err := b.FetchFirst(t.Context(), b.list())
		if !errors.Is(err, backup.ErrUnusable) || !strings.Contains(err.Error(), c.why) || strings.Contains(err.Error(), "raft-dek") {
			t.Errorf("%s gives %v, want %q", name, err, c.why)
		}
	}
}

func TestNoCutOrFlippedByteGoesUnnoticed(t *testing.T) {
	b := newBench(t)
	whole := b.seal(firstManifest, managersFolder)
	b.put(noon, whole)
	entry := b.list()[0]
	for at := range whole {
		flipped := slices.Clone(whole)
		flipped[at] ^= 1
		for _, content := range [][]byte{whole[:at], flipped} {
			must(t, os.WriteFile(filepath.Join(b.folder, entry.Name), content, 0o600))
			if _, err := b.Fetch(t.Context(), entry); !errors.Is(err, backup.ErrUnusable) {
				t.Fatalf("damage at byte %d gives %v", at, err)
			}
		}
	}
}

func TestOnlyAnUnusableBackupMakesWayForAnOlderOne(t *testing.T) {
	b := newBench(t)
	b.put(noon, b.seal(firstManifest, managersFolder))
	b.put(noon.Add(time.Hour), []byte("damaged"))
	fetched, err := b.FetchFirst(t.Context(), b.list())
	must(t, err)
	fetched.Close()
	if len(fetched.Skipped) != 1 || fetched.Manifest.Voters()[0].Instance != "i-1" {
		t.Errorf("it gave %+v", fetched)
	}
	unread := append([]backup.Entry{{Name: "ours/gone", Swarm: "ours"}}, b.list()...)
	if _, err := b.FetchFirst(t.Context(), unread); !errors.Is(err, fleet.ErrNotFound) {
		t.Errorf("behind one that cannot be read, it gave %v", err)
	}
	b.put(noon.Add(90*time.Minute), newBench(t).seal(firstManifest, managersFolder))
	if _, err := b.FetchFirst(t.Context(), b.list()); !strings.Contains(fmt.Sprint(err), "another key") {
		t.Errorf("behind one of another key, it gave %v", err)
	}
	b.put(noon.Add(2*time.Hour), b.seal(`{"format": 2, "nodes": {}}`, nil))
	if _, err := b.FetchFirst(t.Context(), b.list()); !strings.Contains(fmt.Sprint(err), "T140000.000Z.tar.gz.age: it has format 2, from a newer nodekeeper") {
		t.Errorf("behind one of a newer format, it gave %v", err)
	}
}

func TestWhatPruningKeeps(t *testing.T) {
	const day = 24 * time.Hour
	for name, c := range map[string]struct{ kept, deleted []time.Duration }{
		"the newest three, however old": {[]time.Duration{0, 30 * day, 31 * day}, []time.Duration{32 * day}},
		"all of the last day, and then one an hour": {
			[]time.Duration{0, time.Minute, 2 * time.Minute, 3 * time.Minute, 2*day + time.Minute, 2*day + 61*time.Minute},
			[]time.Duration{2*day + 2*time.Minute, 7*day + time.Minute},
		},
	} {
		b := newBench(t)
		for _, age := range slices.Concat(c.kept, c.deleted) {
			b.put(noon.Add(-age), nil)
		}
		// None of these counts among the three, or is deleted.
		others := []string{"ours/20260101T115959.000Z-survivor-n.tar.gz.age", "theirs/20200101T000000.000Z.tar.gz.age", "ours/recovery/claim-1.json"}
		for _, other := range others {
			must(t, b.Store.Create(t.Context(), other, strings.NewReader("")))
		}
		must(t, b.Prune(t.Context(), b.list()[0], 7*day))
		var ages []time.Duration
		for _, entry := range backup.Regular(b.list()) {
			if entry.Swarm == "ours" {
				ages = append(ages, noon.Sub(entry.Taken))
			}
		}
		if objects, _ := b.Store.List(t.Context(), ""); !slices.Equal(ages, c.kept) || len(objects) != len(c.kept)+len(others) {
			t.Errorf("%s: it kept %v", name, objects)
		}
	}
}

type secret struct {
	value  string
	writes int
}

func (s *secret) Read(context.Context) (string, error) { return s.value, nil }

func (s *secret) Write(_ context.Context, value string) error {
	s.value = value
	s.writes++
	return nil
}

func TestOnlyAnEmptySecretIsFilledAndOnlyThroughTheGate(t *testing.T) {
	for _, c := range []struct {
		value  string
		filler *gate.Gate
		writes int
		why    string
	}{
		{"", &gate.Gate{}, 1, "<nil>"},
		{`{"format": 1}`, &gate.Gate{}, 1, "<nil>"},
		{"", nil, 0, "no key yet"},
		{"", &gate.Gate{DryRun: true}, 0, "dry run"},
		{"AGE-SECRET-KEY-1MISTYPED", &gate.Gate{}, 0, "no age identity"},
	} {
		s := &secret{value: c.value}
		for range 2 {
			_, err := backup.KeySecret("key", s, c.filler)(t.Context())
			if said := fmt.Sprint(err); !strings.Contains(said, c.why) || strings.Contains(said, "MISTYPED") || s.writes != c.writes {
				t.Errorf("%q gives %v after %d writes", c.value, err, s.writes)
			}
		}
	}
}

func TestAFolderIsAStore(t *testing.T) {
	storetest.Check(t, backup.Folder(t.TempDir()), backup.Folder(t.TempDir()), backup.Folder(filepath.Join(t.TempDir(), "not mounted")))
}

func TestAMisdatedBackupIsNotTakenForTheNewest(t *testing.T) {
	b := newBench(t)
	for _, age := range []time.Duration{-24 * time.Hour, 0, 800 * time.Hour, 801 * time.Hour} {
		b.put(noon.Add(-age), nil)
	}
	best := backup.MisdatedLast(b.list(), noon)[0]
	must(t, b.Prune(t.Context(), best, time.Hour))
	if !best.Taken.Equal(noon) || len(b.list()) != 4 {
		t.Errorf("the best is %s, and pruning kept %v", best.Name, b.list())
	}
}
