package policy

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/constraint"
)

// ReplacementTime bounds the wait for a stopped task's replacement, which may have an image to pull or be broken.
const ReplacementTime = 15 * time.Second

// workView is the workload, indexed for the questions that the rules ask.
type workView struct {
	services         map[string]*placedService // by id
	tasks            map[string][]*fleet.Task  // service tasks, by node id
	starting         map[replica]bool
	wanted           map[string]int // by service id: the tasks that are meant to run
	volumes          []fleet.Volume
	tasksOf          map[string]bool
	anyMovesByUpdate bool
	stranded         map[string][]string // by node id, filled on demand: the services that lose their last node with it
}

type replica struct {
	service string
	slot    int
}

type placedService struct {
	*fleet.Service
	constraints constraint.Set
}

func (s *placedService) movesByUpdate() bool {
	return strings.EqualFold(strings.TrimSpace(s.Labels[fleet.LabelMove]), "update")
}

func (w *workView) hasTasksOf(node *fleet.Node) bool {
	return w != nil && (w.tasksOf == nil || w.tasksOf[node.ID])
}

func isWanted(task *fleet.Task) bool { return !task.State.Finished() && !task.Desired.Finished() }

func viewWork(workload *fleet.Workload) *workView {
	if workload == nil {
		return nil
	}
	view := &workView{services: map[string]*placedService{}, tasks: map[string][]*fleet.Task{}, starting: map[replica]bool{}, wanted: map[string]int{}, volumes: workload.Volumes, tasksOf: workload.TasksOf}
	for i := range workload.Services {
		service := &placedService{&workload.Services[i], constraint.Parse(workload.Services[i].Constraints)}
		view.services[service.ID], view.anyMovesByUpdate = service, view.anyMovesByUpdate || service.movesByUpdate()
	}
	for i := range workload.Tasks {
		task := &workload.Tasks[i]
		if !task.Attachment() {
			view.tasks[task.NodeID] = append(view.tasks[task.NodeID], task)
		}
		if isWanted(task) {
			view.wanted[task.ServiceID]++
		}
		fitsNowhere := task.State == fleet.TaskPending && task.Err != ""
		notYetRunning := task.State != fleet.TaskRunning && isWanted(task)
		if notYetRunning && task.Slot != 0 && !fitsNowhere {
			view.starting[replica{task.ServiceID, task.Slot}] = true
		}
	}
	return view
}

// MayEvictTasks reports whether the step's write could kill a task. On any update of an active node, even of a label, Swarm rejects
// the tasks that fail their service's current constraints, or whose reservations no longer fit. A Down node has none to lose.
func (v *Verdict) MayEvictTasks() bool {
	return v.Spec != nil && v.Spec.Availability == fleet.Active && v.Node.State != fleet.NodeDown
}

// evictsTask puts off a write that would kill a task.
func (d *decider) evictsTask(v *Verdict) *hold {
	if !v.MayEvictTasks() || v.Step == StepPromote { // a promotion has its own check
		return nil
	}
	if !d.work.hasTasksOf(v.Node) {
		v.needsWorkload = true
		return &hold{guard: GuardConstraints, why: "its tasks could not be read, and a write could evict one"}
	}
	after, tasks := *v.Node, d.work.tasks[v.Node.ID]
	after.Spec = *v.Spec
	for _, task := range tasks {
		service, live := d.work.services[task.ServiceID], task.Desired.Wanted() && !task.State.Finished()
		if !live || service == nil || service.constraints.Fits(&after) {
			continue
		}
		// The task is there only because it was placed before the node had its labels.
		if misplaced := d.getsFirstLabels(v) && service.constraints.Fits(v.Node); !misplaced {
			return &hold{guard: GuardConstraints, why: fmt.Sprintf("a write would evict its task of service %s, whose constraints it fails", service.Name)}
		}
	}
	return object(constraint.Overbooked(v.Node, tasks) != nil, GuardConstraints,
		"a write would evict a task, since its tasks reserve more than it has; Swarm counts finished jobs too, so remove those")
}

// awaitedTasks says what is left on a drained node: service tasks that have not stopped, or have replacements that are just starting;
// jobs, which a drain does not stop; and cluster volumes, which only the node itself can unpublish. It is empty if nothing is.
// Attachments never stop, and a Down node reports nothing.
func (d *decider) awaitedTasks(v *Verdict) string {
	if v.Node.State == fleet.NodeDown {
		return ""
	}
	if !d.work.hasTasksOf(v.Node) {
		v.needsWorkload = true
		return "its tasks to move"
	}
	var awaited []string
	moving := 0
	for _, task := range d.work.tasks[v.Node.ID] {
		service := d.work.services[task.ServiceID]
		beingReplaced := d.work.starting[replica{task.ServiceID, task.Slot}] && d.now.Sub(task.Changed) < ReplacementTime
		switch isJob := service != nil && service.Job; {
		case isJob && !task.State.Finished():
			awaited = append(awaited, "job "+service.Name+" to finish")
		case !task.State.Finished() || beingReplaced:
			moving++
		}
	}
	for _, volume := range d.work.volumes {
		if slices.Contains(volume.NodeIDs, v.Node.ID) {
			awaited = append(awaited, "volume "+volume.Name+" to be unpublished")
		}
	}
	if moving > 0 {
		awaited = append(awaited, fmt.Sprintf("%d of its tasks to move", moving))
	}
	slices.Sort(awaited)
	return fewOf(slices.Compact(awaited))
}

// warnOfLastFit says so when a node that is to go is the last that a service fits.
func (d *decider) warnOfLastFit(v *Verdict) {
	if d.work == nil || !d.going(v) {
		return
	}
	if d.work.stranded == nil {
		d.findStranded()
	}
	if names := slices.Sorted(slices.Values(d.work.stranded[v.Node.ID])); len(names) > 0 {
		v.warn(fmt.Sprintf("without %s, no available node fits the constraints of service %s", v.Node.DisplayName(), strings.Join(names, ", ")))
	}
}

func (d *decider) going(v *Verdict) bool {
	return v.Class == Leaving || d.settings.Rules[v.Class].Action == Remove
}

func (d *decider) findStranded() {
	d.work.stranded = map[string][]string{}
	for _, service := range d.work.services {
		if service.Dormant || len(service.constraints) == 0 || d.otherNodeFor(service, nil) != nil {
			continue
		}
		for _, v := range d.oldest {
			if d.going(v) && service.constraints.Fits(v.Node) {
				d.work.stranded[v.Node.ID] = append(d.work.stranded[v.Node.ID], service.Name)
			}
		}
	}
}

// otherNodeFor finds a node, other than the one given, that stays and can take the service's tasks.
func (d *decider) otherNodeFor(service *placedService, except *Verdict) *Verdict {
	return d.find(func(v *Verdict) bool {
		stays := available(v) && !d.going(v)
		return stays && v != except && service.constraints.Fits(v.Node)
	})
}

func available(v *Verdict) bool {
	return v.Node.State == fleet.NodeReady && v.Node.Availability == fleet.Active
}
