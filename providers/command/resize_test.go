package command

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

func TestResizeGetsTheNameAndTheSize(t *testing.T) {
	group, said := &fleet.Group{Name: "web $x"}, filepath.Join(t.TempDir(), "said")
	if sizing, _ := New(Options{}).Sizing(t.Context(), group, 0); sizing.Bar == "" {
		t.Error("a group may be scaled with no program")
	}
	err := New(Options{Resize: []string{"sh", "-c", `printf '%s|' "$@" > "$0"`, said}, Timeout: time.Minute}).Resize(t.Context(), group, 2, 5)
	if got, _ := os.ReadFile(said); err != nil || string(got) != "web $x|5|" {
		t.Errorf("%q, %v", got, err)
	}
}
