package backup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"filippo.io/age"

	"github.com/nodekeeper/nodekeeper/internal/gate"
	"github.com/nodekeeper/nodekeeper/internal/join"
)

// Key is one or more age identities. New backups are encrypted to the first, and each is tried on an old one.
type Key struct {
	identities []age.Identity
	recipient  age.Recipient
}

// KeySource reads the key afresh, so that a new one needs no restart.
type KeySource func(ctx context.Context) (*Key, error)

// parseKey never quotes the text, as age's own errors may.
func parseKey(text string) (*Key, error) {
	identities, err := age.ParseIdentities(strings.NewReader(text))
	if err == nil {
		switch first := identities[0].(type) {
		case *age.X25519Identity:
			return &Key{identities, first.Recipient()}, nil
		case *age.HybridIdentity:
			return &Key{identities, first.Recipient()}, nil
		}
	}
	return nil, errors.New("it holds no age identity; `age-keygen` makes one")
}

// KeyFile reads the key from a file.
func KeyFile(path string) KeySource {
	return func(context.Context) (*Key, error) {
		text, err := os.ReadFile(path) //nolint:gosec // the operator names the file
		if err != nil {
			return nil, fmt.Errorf("backup.key_file: %w", err)
		}
		key, err := parseKey(string(text))
		if err != nil {
			return nil, fmt.Errorf("backup.key_file %s: %w", path, err)
		}
		return key, nil
	}
}

// KeySecret reads the key from a cloud's secret. With a gate, it fills an empty secret with a new key. It never replaces a value.
func KeySecret(name string, secret join.Secret, filler *gate.Gate) KeySource {
	return func(ctx context.Context) (*Key, error) {
		key, err := readKeySecret(ctx, secret, filler)
		if err != nil {
			return nil, fmt.Errorf("backup.key_secret %s: %w", name, err)
		}
		return key, nil
	}
}

func readKeySecret(ctx context.Context, secret join.Secret, filler *gate.Gate) (*Key, error) {
	value, err := secret.Read(ctx)
	if err == nil && isEmpty(value) && filler != nil {
		if err := fill(ctx, secret, filler); err != nil {
			return nil, err
		}
		// Only a key that the secret gives back is used, so no backup rests on a write that was lost.
		value, err = secret.Read(ctx)
	}
	if err != nil {
		return nil, err
	}
	if isEmpty(value) {
		return nil, errors.New("it holds no key yet; `nodekeeper run` makes one before its first backup")
	}
	return parseKey(value)
}

// isEmpty takes the same stand-in for no value as the join record does, since Key Vault has no secret without one.
func isEmpty(value string) bool {
	withoutSpaces := func(text string) string { return strings.Join(strings.Fields(text), "") }
	return value == "" || withoutSpaces(value) == withoutSpaces(join.Empty)
}

func fill(ctx context.Context, secret join.Secret, filler *gate.Gate) error {
	identity, err := age.GenerateX25519Identity() //nolint:staticcheck // the age of Debian 12 cannot open a backup to a post-quantum key
	if err != nil {
		return err
	}
	return filler.Do(ctx, gate.Write{Kind: gate.KeepAlive}, func(ctx context.Context) error { return secret.Write(ctx, identity.String()) })
}
