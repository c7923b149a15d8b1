package saved

import (
	"encoding"
	"reflect"
	"testing"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/policy"
)

// A field that JSON cannot carry would be dropped without a word, and the replay would then decide without it.
func TestEveryFieldOfASnapshotCanBeSaved(t *testing.T) {
	var check func(path string, of reflect.Type)
	check = func(path string, of reflect.Type) {
		madeAgain, decidesNothing := of == reflect.TypeFor[fleet.Survey](), of == reflect.TypeFor[fleet.ServiceDetails]()
		if madeAgain || decidesNothing || of.Implements(reflect.TypeFor[encoding.TextMarshaler]()) {
			return
		}
		switch of.Kind() {
		case reflect.Interface, reflect.Func, reflect.Chan:
			t.Errorf("%s is a %s", path, of.Kind())
		case reflect.Pointer, reflect.Slice, reflect.Map:
			check(path, of.Elem())
		case reflect.Struct:
			for field := range of.Fields() {
				leftOut := !field.IsExported() || field.Tag.Get("json") == "-"
				if leftOut && field.Type != reflect.TypeFor[fleet.ServiceDetails]() {
					t.Errorf("%s.%s is left out", path, field.Name)
				}
				check(path+"."+field.Name, field.Type)
			}
		}
	}
	check("Snapshot", reflect.TypeFor[policy.Snapshot]())
}
