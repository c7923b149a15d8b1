package cli

import (
	"context"
	"fmt"
	"net/netip"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cli/config"
	"github.com/nodekeeper/nodekeeper/internal/cli/report"
	"github.com/nodekeeper/nodekeeper/internal/daemon"
	"github.com/nodekeeper/nodekeeper/internal/join"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/providers/aws"
	"github.com/nodekeeper/nodekeeper/providers/azure"
)

// openSecret gives nil if join.secret is not set. It sends no request.
func (s *session) openSecret(ctx context.Context, awsRegion string) (join.Secret, error) {
	return s.openNamedSecret(ctx, s.settings.Join.Secret, awsRegion)
}

func (s *session) openNamedSecret(ctx context.Context, name, awsRegion string) (join.Secret, error) {
	switch set := (config.Join{Secret: name}); {
	case set.Secret == "":
		return nil, nil //nolint:nilnil // most swarms have no secret, and that is no error
	case set.InKeyVault():
		return azure.NewSecret(set.Secret, s.settings.Azure.Cloud)
	default:
		return aws.NewSecret(ctx, set.Secret, awsRegion)
	}
}

// publisher gives nil if join.secret is not set.
func (s *session) publisher(ctx context.Context) (*daemon.Publisher, error) {
	secret, err := s.openSecret(ctx, s.settings.AWS.Region)
	if err != nil || secret == nil {
		return nil, err
	}
	return daemon.NewPublisher(s.settings.Join.Secret, secret, s.swarm), nil
}

func (s *session) readRecord(ctx context.Context) (*join.Record, error) {
	secret, err := s.openSecret(ctx, s.settings.AWS.Region)
	if err != nil {
		return nil, err
	}
	record, err := join.Read(ctx, secret)
	if err != nil {
		return nil, fmt.Errorf("read secret %s: %w", s.settings.Join.Secret, err)
	}
	return record, nil
}

func (s *session) probeSecret(ctx context.Context) []fleet.Probe {
	if s.settings.Join.Secret == "" {
		return nil
	}
	_, err := s.readRecord(ctx)
	return []fleet.Probe{{Read: "read the join record", Err: err}}
}

// joinRecordStatus gives nil if join.secret is not set.
func (s *session) joinRecordStatus(ctx context.Context, nodes []fleet.Node, dead []netip.Addr) (*report.JoinRecord, error) {
	if s.settings.Join.Secret == "" {
		return nil, nil //nolint:nilnil // most swarms have no secret, and that is no error
	}
	status := &report.JoinRecord{Secret: s.settings.Join.Secret, State: join.Unreadable}
	record, err := s.readRecord(ctx)
	if err != nil {
		return status, err
	}
	own := join.Swarm{Owner: s.settings.Policy.Owner, Dead: dead}
	if own.JoinInfo, err = s.swarm.JoinInfo(ctx); err != nil {
		return status, err
	}
	recovery, err := store.ReadRecovery(ctx, s.swarm)
	if err != nil {
		return status, err
	}
	own.Generation = recovery.Generation
	for i := range nodes {
		adoption, _ := nodes[i].Adoption()
		own.Nodes = append(own.Nodes, join.Node{Node: nodes[i], Instance: adoption.Instance})
	}
	status.State, status.Detail = own.Judge(record)
	return status, nil
}
