package command

import (
	"errors"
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
	err := New(Options{List: []string{"echo", groups(`{"name": "other", "machines": [` + server(1, "running") + `]}`)}, Resize: []string{"sh", "-c", `printf '%s|' "$@" > "$0"`, said}, Timeout: time.Minute}).Resize(t.Context(), group, 2, 5)
	if got, _ := os.ReadFile(said); err != nil || string(got) != "web $x|5|" {
		t.Errorf("%q, %v", got, err)
	}
}

func TestNoResizeOnASizeThatASecondListingExceeds(t *testing.T) {
	three := groups(group("workers", server(1, "running"), server(2, "running"), server(3, "stopped")))
	p := New(Options{List: []string{"echo", three}, Resize: []string{"true"}, Timeout: time.Minute})
	for from, want := range map[int]error{2: fleet.ErrConflict, 3: nil, 4: nil} {
		if err := p.Resize(t.Context(), new(p.group("workers")), from, from+1); !errors.Is(err, want) {
			t.Errorf("from %d: %v", from, err)
		}
	}
}
