package recovery

import (
	"context"

	"github.com/nodekeeper/nodekeeper/internal/join"
)

// RecordIn reads the join record in a secret.
func RecordIn(secret join.Secret) func(context.Context) (*Record, error) {
	return func(ctx context.Context) (*Record, error) {
		record, err := join.Read(ctx, secret)
		if err != nil {
			return nil, err
		}
		return &Record{Swarm: record.Swarm}, nil
	}
}
