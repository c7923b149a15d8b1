// Package storetest checks what backups and recovery rely on in a store.
package storetest

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/backup"
)

// Check takes an empty store, another beside it whose name starts with the first's, and one that does not exist.
func Check(t *testing.T, store, neighbour, missing backup.Store) {
	t.Helper()
	ctx := t.Context()
	expect := func(what string, got, want error) {
		t.Helper()
		if !errors.Is(got, want) {
			t.Fatalf("%s gave %v, not %v", what, got, want)
		}
	}
	expect("a create", store.Create(ctx, "a/one", strings.NewReader("first")), nil)
	expect("a create", store.Create(ctx, "b/two", strings.NewReader(strings.Repeat("x", 6<<20))), nil)
	expect("a create next door", neighbour.Create(ctx, "a/one", strings.NewReader("other")), nil)
	expect("a second create", store.Create(ctx, "a/one", strings.NewReader("second")), fleet.ErrExists)
	if data, err := backup.ReadSmall(ctx, store, "a/one"); string(data) != "first" {
		t.Errorf("the object holds %q: %v", data, err)
	}
	all := []fleet.Object{{Name: "a/one", Bytes: 5}, {Name: "b/two", Bytes: 6 << 20}}
	for prefix, want := range map[string][]fleet.Object{"": all, "b/": all[1:], "c/": nil} {
		if got, err := store.List(ctx, prefix); err != nil || !slices.Equal(got, want) {
			t.Errorf("under %q it lists %v, not %v: %v", prefix, got, want, err)
		}
	}
	expect("a delete", store.Delete(ctx, "a/one"), nil)
	expect("a second delete", store.Delete(ctx, "a/one"), nil)
	_, err := store.Open(ctx, "a/one")
	expect("a read of what was deleted", err, fleet.ErrNotFound)

	checkOneWinner(t, store)
	id, err := backup.EnsureID(ctx, store)
	if again, _ := backup.EnsureID(ctx, store); id == "" || again != id {
		t.Errorf("the store's id is %q, and then %q: %v", id, again, err)
	}

	// A store that is not there must not pass for one that holds no claim and no backup.
	_, listErr := missing.List(ctx, "")
	_, idErr := backup.ReadID(ctx, missing)
	if createErr := missing.Create(ctx, "a", strings.NewReader("x")); listErr == nil || idErr == nil || createErr == nil {
		t.Errorf("a store that does not exist gave %v, %v and %v", listErr, idErr, createErr)
	}
}

func checkOneWinner(t *testing.T, store backup.Store) {
	t.Helper()
	outcomes := make([]error, 8)
	var rivals sync.WaitGroup
	for i := range outcomes {
		rivals.Go(func() { outcomes[i] = store.Create(t.Context(), "claim", strings.NewReader(fmt.Sprint(i))) })
	}
	rivals.Wait()
	winner, err := backup.ReadSmall(t.Context(), store, "claim")
	for i, outcome := range outcomes {
		want := fleet.ErrExists
		if string(winner) == fmt.Sprint(i) {
			want = nil
		}
		if !errors.Is(outcome, want) {
			t.Errorf("rival %d got %v, and the object names %s: %v", i, outcome, winner, err)
		}
	}
}
