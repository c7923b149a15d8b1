package labels

import (
	"errors"
	"fmt"
	"maps"
	"testing"

	"github.com/nodekeeper/nodekeeper/fleet"
)

func tagged(tags map[string]string) Source {
	return Source{Group: &fleet.Group{ID: "g", Name: "agents", Labels: tags}, Machine: &fleet.Instance{Group: "g"}}
}

func applied(t *testing.T, spec fleet.Spec, source Source) fleet.Spec {
	t.Helper()
	next, _, err := Apply(spec, source)
	if err != nil {
		t.Fatal(err)
	}
	return next
}

func TestTheRecordOfLabelsGoesWithTheLastOfThem(t *testing.T) {
	labelled := applied(t, fleet.Spec{}, tagged(nil))
	if left := applied(t, labelled, Source{}).Labels; labelled.Labels[fleet.LabelWritten] == "" || len(left) > 0 {
		t.Errorf("%v became %v", labelled.Labels, left)
	}
}

func TestAnOperatorsValueWinsAndOutlastsARemoval(t *testing.T) {
	source := tagged(map[string]string{"tier": "web", "disk": "hdd"})
	changed := applied(t, fleet.Spec{}, source).WithLabels(map[string]string{"disk": "ssd"})
	next, overruled, err := Apply(changed, source)
	if left := Remove(next).Labels; err != nil || len(overruled) != 1 || !maps.Equal(left, map[string]string{"disk": "ssd"}) {
		t.Errorf("%v is left, after %q, %v", left, overruled, err)
	}
}

func TestOnlyAnOperatorsLabelsAreInherited(t *testing.T) {
	previous := applied(t, fleet.Spec{}, tagged(map[string]string{"data.tag": "old"})).WithLabels(map[string]string{
		"data.db": "true", "scratch": "1", fleet.LabelPromote: "false", fleet.LabelOwner: "default",
	})
	want := map[string]string{"data.db": "true", fleet.LabelPromote: "false"}
	if got := Inheritable(previous.Labels, []string{"data.*", "node*"}); !maps.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestTheShortcutGivesTheSameLabels(t *testing.T) {
	web, unread, heir := tagged(map[string]string{"tier": "web"}), tagged(nil), tagged(nil)
	unread.Group.Err = errors.New("throttled")
	heir.Inherited = map[string]string{"data": "db"}
	sameMachine := Source{Group: heir.Group, Machine: heir.Machine}
	specs := []fleet.Spec{
		{}, {Labels: map[string]string{"mine": "1"}}, {Labels: map[string]string{"tier": "db"}}, {Labels: map[string]string{"tier": ""}},
		{Labels: map[string]string{fleet.LabelWritten: "damaged"}}, applied(t, fleet.Spec{}, web), applied(t, fleet.Spec{}, heir),
	}
	usual := Usual{}
	for _, source := range []Source{web, unread, heir, sameMachine, {Machine: web.Machine}} {
		for _, spec := range specs {
			want, wantOverruled, wantErr := Apply(spec, source)
			got, overruled, err := usual.Apply(spec, source)
			if fmt.Sprint(got, overruled, err) != fmt.Sprint(want, wantOverruled, wantErr) {
				t.Errorf("%v became %v, not %v", spec.Labels, got.Labels, want.Labels)
			}
		}
	}
}
