package saved

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// filler gives every field a value that is not zero, and that no other field of its type has, where the type has enough.
type filler struct {
	t     *testing.T
	count int
}

func (f *filler) fill(v reflect.Value) {
	f.count++
	address := netip.AddrFrom4([4]byte{10, 0, byte(f.count >> 8), byte(f.count)})
	switch place := v.Addr().Interface().(type) {
	case *time.Time:
		*place = time.Unix(int64(f.count), 0).UTC()
	case *netip.Addr:
		*place = address
	case *netip.Prefix:
		*place = netip.PrefixFrom(address, 32)
	case *error:
		*place = errors.New(address.String())
	case *fleet.RaftState, *fleet.MachineState, *fleet.HolderKind:
		v.SetInt(2)
	case *fleet.ServiceDetails: // only doctor reads these, and they could hold a secret
	default:
		f.fillByKind(v)
	}
}

func (f *filler) fillByKind(v reflect.Value) {
	switch kind := v.Kind(); {
	case kind == reflect.Bool:
		v.SetBool(true)
	case kind == reflect.String:
		v.SetString(fmt.Sprint("text", f.count))
	case v.CanInt():
		v.SetInt(int64(f.count))
	case v.CanUint():
		v.SetUint(uint64(f.count))
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		f.fill(v.Elem())
	case kind == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		f.fill(v.Index(0))
	case kind == reflect.Map:
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		f.fill(key)
		f.fill(value)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, value)
	case kind == reflect.Struct:
		for _, field := range v.Fields() {
			f.fill(field)
		}
	default:
		f.t.Fatalf("a %s cannot be saved", v.Type())
	}
}

func fullPlan(t *testing.T) *Plan {
	t.Helper()
	plan := &Plan{}
	(&filler{t: t}).fill(reflect.ValueOf(plan).Elem())
	return plan
}

func encoded(t *testing.T, plan *Plan) string {
	t.Helper()
	data, err := json.Marshal(planObject(plan).encode())
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func reread(t *testing.T, plan *Plan) *Plan {
	t.Helper()
	read, err := Parse(t.Context(), []byte(encoded(t, plan)))
	if err != nil {
		t.Fatal(err)
	}
	return read
}

// firstDifference names a field in which two values differ.
func firstDifference(a, b reflect.Value) string {
	switch {
	case a.Kind() == reflect.Pointer && !b.IsNil():
		return firstDifference(a.Elem(), b.Elem())
	case a.Kind() == reflect.Slice && b.Len() > 0:
		return firstDifference(a.Index(0), b.Index(0))
	case a.Kind() == reflect.Struct:
		for i := range a.NumField() {
			if a.Field(i).CanInterface() && !reflect.DeepEqual(a.Field(i).Interface(), b.Field(i).Interface()) {
				return "." + a.Type().Field(i).Name + firstDifference(a.Field(i), b.Field(i))
			}
		}
	}
	return ""
}

// A field that is in no table would be dropped without a word, and the replay would then decide without it.
func TestEveryFieldIsCarried(t *testing.T) {
	plan := fullPlan(t)
	if read := reread(t, plan); !reflect.DeepEqual(read, plan) {
		t.Errorf("Plan%s is lost; add it to its table", firstDifference(reflect.ValueOf(plan), reflect.ValueOf(read)))
	}
}

func TestNotReadIsNotEmpty(t *testing.T) {
	plan := fullPlan(t)
	snapshot := &plan.Swarm.Snapshot
	snapshot.PreviousLabels, snapshot.Workload = nil, nil
	if read := reread(t, plan).Swarm.Snapshot; read.PreviousLabels != nil || read.Workload != nil {
		t.Errorf("what was not read came back as %v and %v", read.PreviousLabels, read.Workload)
	}
	snapshot.PreviousLabels, snapshot.Workload = map[string]map[string]string{}, &fleet.Workload{TasksOf: map[string]bool{}}
	if read := reread(t, plan).Swarm.Snapshot; read.PreviousLabels == nil || read.Workload.TasksOf == nil {
		t.Errorf("what was empty came back as %v and %v", read.PreviousLabels, read.Workload)
	}
}

func TestEveryStateHasItsWord(t *testing.T) {
	plan := fullPlan(t)
	for state := fleet.CannotTell; state <= fleet.Gone; state++ {
		plan.Swarm.Snapshot.Surveys[0].Others[0].State = state
		if read := reread(t, plan).Swarm.Snapshot.Surveys[0].Others[0].State; read != state {
			t.Errorf("%s came back as %s", state, read)
		}
	}
}

func TestEmptyNodesAreRefusedBeforeTheyTakeMemory(t *testing.T) {
	for name, shape := range map[string]string{
		"nodes":             `{"format": 2, "swarm": {"nodes": [%s{}]}}`,
		"nodes of format 1": `{"format": 1, "swarm": {"snapshot": {"Nodes": [%s{}]}}}`,
		"tasks":             `{"format": 2, "swarm": {"workload": {"tasks": [%s{}]}}}`,
		"machines":          `{"format": 2, "clouds": [{"groups": [{"machines": [%s{}]}]}]}`,
		"removals":          `{"format": 2, "history": [%s{}]}`,
	} {
		for _, empty := range []string{"{},", "null,"} {
			data := fmt.Appendf(nil, shape, strings.Repeat(empty, 100_000))
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			_, err := Parse(t.Context(), data)
			runtime.ReadMemStats(&after)
			if err == nil || !strings.Contains(err.Error(), `damaged`) || !strings.Contains(err.Error(), `has no "id"`) {
				t.Errorf("%s: got %v", name, err)
			}
			if used := after.TotalAlloc - before.TotalAlloc; used > uint64(len(data)) {
				t.Errorf("%s: %d bytes took %d", name, len(data), used)
			}
		}
	}
}

func TestListsAndMapsAreBounded(t *testing.T) {
	for _, field := range []string{`"errors": [` + strings.Repeat(`"",`, mostEntries) + `""]`, `"growth": {` + strings.Repeat(`"":{},`, mostEntries+1) + `"":{}}`} {
		if _, err := Parse(t.Context(), []byte(`{"format": 2, "swarm": {`+field+`}}`)); err == nil || !strings.Contains(err.Error(), "over a million entries") {
			t.Errorf("%.10s: got %v", field, err)
		}
	}
}
