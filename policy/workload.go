package policy

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/constraint"
)

// workView is the workload, indexed for the questions that the rules ask.
type workView struct {
	services []placed
	byID     map[string]*placed
	tasks    map[string][]*fleet.Task // unfinished service tasks, by node id
	stopped  map[string][]*fleet.Task // finished ones, likewise
	starting map[replica]bool
	stranded map[string][]string // by node id: the services that lose their last node with it
}

type replica struct {
	service string
	slot    int
}

type placed struct {
	*fleet.Service
	constraints constraint.Set
}

func viewWork(workload *fleet.Workload) *workView {
	if workload == nil {
		return nil
	}
	view := &workView{services: make([]placed, len(workload.Services)), byID: map[string]*placed{},
		tasks: map[string][]*fleet.Task{}, stopped: map[string][]*fleet.Task{}, starting: map[replica]bool{}}
	for i := range workload.Services {
		view.services[i] = placed{&workload.Services[i], constraint.Parse(workload.Services[i].Constraints)}
		view.byID[workload.Services[i].ID] = &view.services[i]
	}
	for i := range workload.Tasks {
		switch task := &workload.Tasks[i]; {
		case task.Attachment():
		case task.State.Finished():
			view.stopped[task.NodeID] = append(view.stopped[task.NodeID], task)
		default:
			view.tasks[task.NodeID] = append(view.tasks[task.NodeID], task)
			unplaceable := task.State == fleet.TaskPending && task.Err != ""
			if task.Slot != 0 && task.State != fleet.TaskRunning && !task.Desired.Finished() && !unplaceable {
				view.starting[replica{task.ServiceID, task.Slot}] = true
			}
		}
	}
	return view
}

// evictsTask puts off a write that would kill a task. On any update of an active node, even of a label,
// Swarm rejects the tasks that fail their service's current constraints. A Down node has none to lose.
func (j *judge) evictsTask(v *Verdict) *hold {
	if v.Spec == nil || v.Spec.Availability != fleet.Active || v.Node.State == fleet.NodeDown {
		return nil
	}
	if j.work == nil {
		v.needsWorkload = true
		return &hold{guard: GuardConstraints, why: "its tasks could not be read, and a write could evict one"}
	}
	after := *v.Node
	after.Spec = *v.Spec
	for _, task := range j.work.tasks[v.Node.ID] {
		if service := j.work.byID[task.ServiceID]; service != nil && !task.Desired.Finished() && !service.constraints.Fits(&after) {
			return &hold{guard: GuardConstraints, why: fmt.Sprintf("a write would evict its task of service %s, whose constraints it fails", service.Name)}
		}
	}
	return nil
}

// replacementTime bounds the wait for a stopped task's replacement, which may have an image to pull or be broken.
const replacementTime = 15 * time.Second

// tasksLeft counts the service tasks that have not stopped, or whose replacements are just starting.
// Attachments never stop, and a Down node reports nothing.
func (j *judge) tasksLeft(v *Verdict) (count int, known bool) {
	if v.Node.State == fleet.NodeDown {
		return 0, true
	}
	if j.work == nil {
		v.needsWorkload = true
		return 0, false
	}
	for _, task := range j.work.stopped[v.Node.ID] {
		if j.work.starting[replica{task.ServiceID, task.Slot}] && j.now.Sub(task.Changed) < replacementTime {
			count++
		}
	}
	return count + len(j.work.tasks[v.Node.ID]), true
}

// warnOfLastFit says so when a node that is to go is the last that a service fits.
func (j *judge) warnOfLastFit(v *Verdict) {
	if j.work == nil || !j.going(v) {
		return
	}
	if j.work.stranded == nil {
		j.findStranded()
	}
	if names := j.work.stranded[v.Node.ID]; len(names) > 0 {
		warning := fmt.Sprintf("without %s, no available node fits the constraints of service %s", v.Node.DisplayName(), strings.Join(names, ", "))
		v.note(warning)
		v.Warning = strings.TrimPrefix(v.Warning+"; "+warning, "; ")
	}
}

func (j *judge) going(v *Verdict) bool {
	return v.Class == Leaving || j.settings.Rules[v.Class].Action == Remove
}

func (j *judge) findStranded() {
	j.work.stranded = map[string][]string{}
	for _, service := range j.work.services {
		if service.Dormant || len(service.constraints) == 0 || j.fitsNodeThatStays(service.constraints) {
			continue
		}
		for i := range j.verdicts {
			if v := &j.verdicts[i]; j.going(v) && service.constraints.Fits(v.Node) {
				j.work.stranded[v.Node.ID] = append(j.work.stranded[v.Node.ID], service.Name)
			}
		}
	}
	for _, names := range j.work.stranded {
		slices.Sort(names)
	}
}

func (j *judge) fitsNodeThatStays(constraints constraint.Set) bool {
	for i := range j.verdicts {
		if v := &j.verdicts[i]; available(v.Node) && constraints.Fits(v.Node) && !j.going(v) {
			return true
		}
	}
	return false
}

func available(node *fleet.Node) bool {
	return node.State == fleet.NodeReady && node.Availability == fleet.Active
}
