//go:build e2e && chaos

package e2e

import (
	"testing"

	"github.com/nodekeeper/nodekeeper/internal/testing/lab"
)

// Starting the containers takes minutes, so `make e2e` goes only as far as their placement.
func TestChaosOfTasksThatFit(t *testing.T) {
	tryRandomSets(t, *chaosSeed, lab.Image)
}
