package swarm

import (
	"slices"
	"testing"

	types "github.com/docker/docker/api/types/swarm"
)

func TestARotationAwaitsTheNodesWithNoNewCertificate(t *testing.T) {
	var nodes []types.Node
	for _, issuer := range []string{"old", "new", ""} {
		node := types.Node{ID: "by " + issuer}
		node.Description.TLSInfo.CertIssuerPublicKey = []byte(issuer)
		nodes = append(nodes, node)
	}
	cluster := &types.ClusterInfo{TLSInfo: types.TLSInfo{CertIssuerPublicKey: []byte("new")}}
	if got := toRotation(cluster, nodes).Awaited; !slices.Equal(got, []string{"by old", "by "}) {
		t.Errorf("it awaits %q", got)
	}
}
