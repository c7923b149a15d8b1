package fleet

import (
	"maps"
	"strings"
	"testing"
	"time"
)

// formatOne is what released versions have written on nodes. It must never be changed.
var formatOne = map[string]string{
	"nodekeeper.owner": "default", "nodekeeper.group": "aws:1:eu-west-1:workers", "nodekeeper.instance": "i-0123abcd",
	"nodekeeper.vm": "agents_2", "nodekeeper.adopted": "2026-12-25T04:05:16Z",
	"nodekeeper.op": `{"format":1,"kind":"cascade","phase":"demoting","owner":"default","node":"abc","instance":"i-0123abcd",` +
		`"started":"2026-12-25T04:05:16Z","deadline":"2026-12-25T04:10:16Z","before":"pause"}`,
}

func TestFormatOneOpensWhole(t *testing.T) {
	node, then := Node{Spec: Spec{Labels: formatOne}}, time.Date(2026, 12, 25, 4, 5, 16, 0, time.UTC)
	adoption, _ := node.Adoption()
	op, err := node.Operation()
	if err != nil || *op != (Operation{OpCascade, PhaseDemoting, "default", "abc", "i-0123abcd", then, then.Add(5 * time.Minute), Paused, false, "", time.Time{}, 0, "", "", false}) ||
		adoption != (Adoption{"default", "aws:1:eu-west-1:workers", "i-0123abcd", "agents_2", then}) {
		t.Fatalf("%+v\n%+v\n%v", adoption, op, err)
	}
	written := adoption.Labels()
	if written[LabelOp] = op.Label(); !maps.Equal(written, formatOne) {
		t.Errorf("it is written back as %v", written)
	}
}

func TestUnreadableOperationSaysWhatToDo(t *testing.T) {
	for label, want := range map[string]string{
		"{": "--label-rm", `{"format":1}`: "--label-rm", `{"format":4,"kind":7}`: "upgrade",
		strings.Replace(formatOne[LabelOp], "cascade", "explode", 1): "--label-rm",
	} {
		node := Node{Spec: Spec{Labels: map[string]string{LabelOp: label}}}
		if op, err := node.Operation(); op != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, %v", label, op, err)
		}
	}
}

func TestAnythingButANoMeansIgnore(t *testing.T) {
	for value, want := range map[string]bool{"true": true, "": true, "Yes": true, "until monday": true, "false": false, " No ": false} {
		if node := (Node{Spec: Spec{Labels: map[string]string{LabelIgnore: value}}}); node.Ignored() != want {
			t.Errorf("%q: want %v", value, want)
		}
	}
}

// A label is either refused or whole, and writing it again changes nothing more.
func FuzzLabels(f *testing.F) {
	f.Add(formatOne[LabelOp], formatOne[LabelAdopted])
	f.Add(`{"format":2}`, "yesterday")
	f.Fuzz(func(t *testing.T, operation, adopted string) {
		node := Node{Spec: Spec{Labels: map[string]string{LabelOwner: "default", LabelAdopted: adopted, LabelOp: operation}}}
		if adoption, _ := node.Adoption(); adoption.Owner != "default" {
			t.Errorf("the time %q cost the node its owner", adopted)
		}
		op, err := node.Operation()
		if operation != "" && (op == nil) == (err == nil) {
			t.Fatalf("%q gives %v, %v", operation, op, err)
		}
		if op == nil {
			return
		}
		node.Labels[LabelOp] = op.Label()
		if again, err := node.Operation(); err != nil || !sameToTheMillisecond(*again, *op) {
			t.Errorf("%+v became %+v, %v", op, again, err)
		}
	})
}

func sameToTheMillisecond(a, b Operation) bool {
	sameTimes := a.Started.Sub(b.Started).Abs() < time.Millisecond && a.Deadline.Sub(b.Deadline).Abs() < time.Millisecond
	a.Started, a.Deadline = b.Started, b.Deadline
	return sameTimes && a == b
}

// The release acts on any operation of format 1, and leaves a later one alone.
func TestOnlyWhatTheReleaseCannotFinishIsFormatTwo(t *testing.T) {
	plain, _ := (&Node{Spec: Spec{Labels: formatOne}}).Operation()
	hooked, spot := *plain, *plain
	hooked.Hooked, spot.Notice = plain.Started, NoticeSpot
	for op, format := range map[Operation]string{hooked: `{"format":1,`, spot: `{"format":2,`, plain.In(PhasePaused): `{"format":2,`} {
		read, err := (&Node{Spec: Spec{Labels: map[string]string{LabelOp: op.Label()}}}).Operation()
		if !strings.HasPrefix(op.Label(), format) || err != nil || *read != op {
			t.Errorf("%s reads back as %+v, %v", op.Label(), read, err)
		}
	}
}

// The first release reads up to format 2, and leaves a node with any other alone. It must not take these for plain cascades.
func TestNewOperationsHaveANewFormat(t *testing.T) {
	for _, op := range []Operation{{Kind: OpMaintain}, {Kind: OpCascade, Purpose: Replace}, {Kind: OpCascade, Purpose: Unneeded}} {
		op.Phase, op.Node, op.Instance, op.Before, op.Deadline = PhaseDraining, "abc", "i-1", Active, time.Unix(1e9, 0).UTC()
		read, err := (&Node{Spec: Spec{Labels: map[string]string{LabelOp: op.Label()}}}).Operation()
		if err != nil || *read != op || !strings.HasPrefix(op.Label(), `{"format":3,`) {
			t.Errorf("%s gives %+v, %v", op.Label(), read, err)
		}
	}
}
