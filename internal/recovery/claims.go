package recovery

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/backup"
)

const claimFormat = 1

// claim gives one machine the right to recover the swarm as one generation. It is never changed or deleted:
// to take it over is to claim the next generation, so creating an object is the only conditional write that a store needs.
type claim struct {
	Format     int         `json:"format"`
	Generation int         `json:"generation"`
	Machine    fleet.Voter `json:"machine"`
	Engine     string      `json:"engine"`
}

// statement is a machine's word that it will never be part of a quorum of the old swarm. Its name holds all of it.
// It counts only for the generation and the voters that it names, so that it says nothing about a later outage.
type statement struct {
	Generation int
	Voters     string // a digest of the join record's
	Machine    string
	HasData    bool // it is a manager that can never have a leader again; otherwise it is no manager
}

var (
	claimPattern     = regexp.MustCompile(`/claim-(\d+)\.json$`)
	statementPattern = regexp.MustCompile(`/statement-(\d+)-([0-9a-f]+)-(.+)\.(manager|empty)$`)
)

func folderOf(swarm string) string { return swarm + "/recovery/" }

func claimName(swarm string, generation int) string {
	return fmt.Sprintf("%sclaim-%d.json", folderOf(swarm), generation)
}

func (s statement) name(swarm string) string {
	kind := "empty"
	if s.HasData {
		kind = "manager"
	}
	return fmt.Sprintf("%sstatement-%d-%s-%s.%s", folderOf(swarm), s.Generation, s.Voters, s.Machine, kind)
}

func digest(voters []fleet.Voter) string {
	nodes := make([]string, len(voters))
	for i, voter := range voters {
		nodes[i] = voter.Node + "@" + voter.Instance
	}
	slices.Sort(nodes)
	sum := sha256.Sum256([]byte(strings.Join(nodes, " ")))
	return hex.EncodeToString(sum[:8])
}

// readClaims gives the newest claim, or nil, and every statement.
func readClaims(ctx context.Context, store backup.Store, swarm string) (newest *claim, statements []statement, err error) {
	objects, err := store.List(ctx, folderOf(swarm))
	if err != nil {
		return nil, nil, fmt.Errorf("list the claims in backup.store: %w", err)
	}
	highest := 0
	for _, object := range objects {
		if parts := claimPattern.FindStringSubmatch(object.Name); parts != nil {
			generation, _ := strconv.Atoi(parts[1]) // too long a number becomes the highest, and then cannot be read
			highest = max(highest, generation)
		} else if parts := statementPattern.FindStringSubmatch(object.Name); parts != nil {
			generation, _ := strconv.Atoi(parts[1]) // likewise, and it then counts for nothing
			statements = append(statements, statement{generation, parts[2], parts[3], parts[4] == "manager"})
		}
	}
	if highest > 0 {
		newest, err = readClaim(ctx, store, swarm, highest)
	}
	return newest, statements, err
}

func readClaim(ctx context.Context, store backup.Store, swarm string, generation int) (*claim, error) {
	name := claimName(swarm, generation)
	data, err := backup.ReadSmall(ctx, store, name)
	if err != nil {
		return nil, err
	}
	var read claim
	err = json.Unmarshal(data, &read)
	switch {
	case read.Format > claimFormat:
		return nil, fmt.Errorf("%s in backup.store has format %d, from a newer nodekeeper; upgrade this one", name, read.Format)
	case err != nil, read.Format != claimFormat, read.Generation != generation:
		return nil, fmt.Errorf("%s in backup.store is damaged; delete it if no machine is recovering the swarm", name)
	default:
		return &read, nil
	}
}

var errClaimLost = errors.New("another machine has won the claim")

// takeClaim reads the claim back whatever the answer was: a retry after a lost answer fails against its own write.
func takeClaim(ctx context.Context, store backup.Store, f *Facts) (generation int, err error) {
	if _, err := backup.EnsureID(ctx, store); err != nil {
		return 0, err
	}
	own := claim{Format: claimFormat, Generation: f.nextGeneration(), Machine: f.Place.Machine, Engine: f.Engine.EngineID}
	own.Machine.Hostname = f.Engine.Hostname
	data, err := json.Marshal(own)
	if err != nil {
		return 0, err
	}
	if err := store.Create(ctx, claimName(f.Swarm, own.Generation), bytes.NewReader(data)); err != nil && !errors.Is(err, fleet.ErrExists) {
		return 0, fmt.Errorf("write the claim to backup.store: %w", err)
	}
	winner, err := readClaim(ctx, store, f.Swarm, own.Generation)
	if err != nil {
		return 0, err
	}
	if !f.isSelf(winner) {
		return 0, fmt.Errorf("%w: %s", errClaimLost, winner.Machine.Hostname)
	}
	return own.Generation, nil
}

func writeStatement(ctx context.Context, store backup.Store, f *Facts) error {
	own := statement{Generation: f.nextGeneration(), Voters: digest(f.Record.Voters), Machine: f.Place.Machine.Instance, HasData: f.Folder.HasRaft}
	err := store.Create(ctx, own.name(f.Swarm), strings.NewReader("This object belongs to nodekeeper. See its name.\n"))
	if err != nil && !errors.Is(err, fleet.ErrExists) {
		return fmt.Errorf("write to backup.store: %w", err)
	}
	return nil
}
