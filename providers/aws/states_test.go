package aws

import (
	"testing"

	"github.com/nodekeeper/nodekeeper/fleet"
)

func TestStates(t *testing.T) {
	for states, want := range map[[2]string]fleet.MachineState{
		{"running", "InService"}: fleet.Running, {"running", "Standby"}: fleet.Running, {"running", "Detaching"}: fleet.Running,
		{"running", "Terminating:Retained"}: fleet.Running, {"running", "SomethingNew"}: fleet.Running, {"something-new", ""}: fleet.Present,
		{"running", "Terminating:Wait"}: fleet.Terminating, {"shutting-down", ""}: fleet.Terminating, {"terminated", "InService"}: fleet.Gone,
		{"running", "Warmed:Running"}: fleet.Stopped, {"stopping", "InService"}: fleet.Stopped, {"pending", ""}: fleet.Starting,
		{"", "InService"}: fleet.CannotTell,
	} {
		if got := stateOf(states[0], states[1]); got != want {
			t.Errorf("%v is %s, want %s", states, got, want)
		}
	}
}
