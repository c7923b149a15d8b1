package policy

import (
	"fmt"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// adopt ties a healthy node to its machine's lasting identity.
func (j *judge) adopt(v *Verdict) {
	machine := &v.Finding.Machine
	if v.Finding.Match == fleet.ByAdoption && !v.lookalike {
		if v.Node.Labels[fleet.LabelDeclined] != "" {
			v.write(StepRelabel, v.Node.WithLabels(map[string]string{fleet.LabelDeclined: ""}))
			v.say(None, "it is back in service, so its next notice drains it again")
		}
		return
	}
	if !readyToAdopt(machine) {
		v.say(None, "it is adopted once the cloud says that the machine is up and provisioned")
		v.Unsettled = !machine.Provisioned && j.now.Sub(machine.Created) < joinTime
		return
	}
	if j.hold(v, j.brakeWitness(v)) {
		return
	}
	adoption := fleet.Adoption{Owner: j.settings.Owner, Group: v.Group.ID, Instance: machine.ID, Time: j.now}
	if machine.Name != machine.ID {
		adoption.VM = machine.Name
	}
	changes := adoption.Labels()
	changes[fleet.LabelForeign], changes[fleet.LabelDeclined] = "", ""
	v.Action = Adopt
	v.write(StepAdopt, v.Node.WithLabels(changes))
	v.note("a Ready node is adopted, so that its machine stays known when names are reused")
}

// readyToAdopt waits out provisioning, in which surplus VMs go, and distrusts a Ready node on a machine that is off.
func readyToAdopt(machine *fleet.Instance) bool {
	return machine.Provisioned && (machine.State == fleet.Running || machine.State == fleet.Present)
}

// Release gives, for each node that bears this owner's marks, the write that takes them off and undoes its operation.
// It needs no cloud, and goes on in a pause.
func Release(snapshot Snapshot, settings Settings) []Verdict {
	j := &judge{Snapshot: snapshot, settings: settings, work: viewWork(snapshot.Workload)}
	var verdicts []Verdict
	for i := range snapshot.Nodes {
		node := &snapshot.Nodes[i]
		op, _ := node.Operation() // one that cannot be read is left as it is
		ourOp := op != nil && op.Owner == settings.Owner
		ours := node.Labels[fleet.LabelOwner] == settings.Owner
		stray := !node.Adopted() && (node.Labels[fleet.LabelForeign] != "" || node.Labels[fleet.LabelDeclined] != "")
		if !ours && !ourOp && !stray {
			continue
		}
		spec := node.Spec
		if ourOp {
			spec = undone(node, op)
		}
		if ours || stray {
			changes := fleet.Adoption{}.Labels()
			changes[fleet.LabelForeign], changes[fleet.LabelDeclined] = "", ""
			spec = spec.WithLabels(changes)
		}
		v := Verdict{Node: node, Class: Unmanaged, Action: None, Reason: fmt.Sprintf("released by %q", settings.Owner)}
		v.write(StepRelease, spec)
		j.hold(&v, j.evictsTask(&v))
		verdicts = append(verdicts, v)
	}
	return verdicts
}
