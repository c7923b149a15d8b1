package backup

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// idName is the object that tells one store from another. Two machines that each have a folder of the same name have two ids.
const idName = "store-id"

// ReadSmall reads an object that holds a few lines.
func ReadSmall(ctx context.Context, store Store, name string) ([]byte, error) {
	const longest = 64 << 10
	object, err := store.Open(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("read %s in backup.store: %w", name, err)
	}
	defer object.Close()
	data, err := io.ReadAll(io.LimitReader(object, longest))
	if err != nil {
		return nil, fmt.Errorf("read %s in backup.store: %w", name, err)
	}
	return data, nil
}

// ReadID gives the store's id, or "" if it has none yet.
func ReadID(ctx context.Context, store Store) (string, error) {
	data, err := ReadSmall(ctx, store, idName)
	if errors.Is(err, fleet.ErrNotFound) {
		return "", nil
	}
	return strings.TrimSpace(string(data)), err
}

// EnsureID gives the store an id if it has none. It fails on a store that cannot keep two machines from both winning a claim:
// some that imitate S3 accept a conditional write, and ignore the condition.
func EnsureID(ctx context.Context, store Store) (string, error) {
	id, err := ReadID(ctx, store)
	if err == nil && id == "" {
		if err := store.Create(ctx, idName, strings.NewReader(rand.Text()+"\n")); err != nil && !errors.Is(err, fleet.ErrExists) {
			return "", fmt.Errorf("write %s in backup.store: %w", idName, err)
		}
		id, err = ReadID(ctx, store)
	}
	if err != nil {
		return "", err
	}
	switch err := store.Create(ctx, idName, strings.NewReader(id+"\n")); {
	case err == nil:
		return "", errors.New("backup.store ignores conditional writes, so it cannot serve an automatic recovery")
	case !errors.Is(err, fleet.ErrExists):
		return "", fmt.Errorf("try a conditional write in backup.store: %w", err)
	default:
		return id, nil
	}
}
