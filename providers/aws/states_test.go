package aws

import (
	"testing"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// A hostname may stand for an address only if EC2 would derive that very name from it.
func FuzzHostname(f *testing.F) {
	for _, hostname := range []string{"ip-10-0-1-7", "IP-10-0-1-7.ec2.internal", "ip-10-0-01-7", "ip-10-0-1-256", "ip-::1", "ip-"} {
		f.Add(hostname)
	}
	f.Fuzz(func(t *testing.T, hostname string) {
		if address, named := addressInHostname(fleet.ShortName(hostname)); named && HostnameOf(address) != fleet.ShortName(hostname) {
			t.Errorf("%q was taken for %s", hostname, address)
		}
	})
}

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
