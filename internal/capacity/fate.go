package capacity

import (
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// Outcome is what taking a node away does to a service's tasks there.
type Outcome string

// The outcomes. The last three are harms.
const (
	Moves     Outcome = "moves"
	Stops     Outcome = "stops"    // a global service's
	Finishes  Outcome = "finishes" // a job's
	NoRoom    Outcome = "no-room"
	NoRestart Outcome = "no-restart"
	LocalData Outcome = "local-data"
)

// Fate is one outcome for one service. A service can have several.
type Fate struct {
	Service   string  `json:"service"`
	ServiceID string  `json:"id"`
	Tasks     int     `json:"tasks"`
	Outcome   Outcome `json:"outcome"`
	Detail    string  `json:"detail"` // a sentence, which names the service
}

// LosesTask reports whether the service would be left short.
func (f Fate) LosesTask() bool { return f.Outcome == NoRoom || f.Outcome == NoRestart }

// pastTasksKept is how many ended tasks Swarm keeps of each replica, by default.
const pastTasksKept = 4

// Fates says, by node id, what becomes of the tasks on some nodes if all of them are drained. Each of added is a new node.
func (s *Swarm) Fates(drained []*fleet.Node, now time.Time, added ...*fleet.Node) map[string][]Fate {
	misfits := s.Misfits(drained, added...)
	fates := make(map[string][]Fate, len(drained))
	for _, node := range drained {
		fates[node.ID] = slices.Concat(s.fatesOfLive(node, misfits, now), s.fatesOfData(node))
	}
	return fates
}

func (s *Swarm) fatesOfLive(node *fleet.Node, misfits map[string]string, now time.Time) (fates []Fate) {
	live := s.countOn(node, (*fleet.Task).Live)
	for _, of := range s.byName(live) {
		tasks := count(live[of.ID], "task") + " of " + of.Name
		fate := Fate{Service: of.Name, ServiceID: of.ID, Tasks: live[of.ID]}
		switch {
		case of.Global:
			fate.Outcome, fate.Detail = Stops, tasks+" would stop, since the service is global"
		case of.Job:
			fate.Outcome, fate.Detail = Finishes, tasks+" would get until drain.timeout to finish, since the service is a job"
		case of.Restart.Never:
			fate.Outcome, fate.Detail = NoRestart, tasks+" would end for good, since its restart condition is none"
		case s.outOfAttempts(of, node, now):
			fate.Outcome, fate.Detail = NoRestart, tasks+" may end for good, since its restart policy seems to have no attempt left"
		case misfits[of.ID] != "":
			fate.Outcome, fate.Detail = NoRoom, tasks+" may fit nowhere: "+misfits[of.ID]
		default:
			fate.Outcome, fate.Detail = Moves, tasks+" would move"
		}
		fates = append(fates, fate)
	}
	return fates
}

// fatesOfData counts past tasks too. A volume outlives its task, and is all that is left of a database that was drained yesterday.
func (s *Swarm) fatesOfData(node *fleet.Node) (fates []Fate) {
	mounting := s.countOn(node, func(task *fleet.Task) bool { return task.WritesLocally })
	writers := s.countOn(node, func(task *fleet.Task) bool { return task.WritesLocally || s.services[task.ServiceID].ImageHasVolume })
	for _, of := range s.byName(writers) {
		what := "a writable volume or bind mount"
		if mounting[of.ID] == 0 {
			what = "a volume that its image declares"
		}
		if !s.RunsOnAnyMachineLike(of.ID, node) {
			fates = append(fates, Fate{
				Service: of.Name, ServiceID: of.ID, Tasks: writers[of.ID], Outcome: LocalData,
				Detail: of.Name + " has " + what + " there, which may hold the only copy of its data",
			})
		}
	}
	return fates
}

func (s *Swarm) countOn(node *fleet.Node, test func(*fleet.Task) bool) Demand {
	counts := Demand{}
	for _, task := range s.tasksOn[node.ID] {
		if s.services[task.ServiceID] != nil && test(task) {
			counts[task.ServiceID]++
		}
	}
	return counts
}

// outOfAttempts goes by a replica's past tasks, since Swarm keeps its count in the leader's memory and shows it to nobody.
// The count starts again with an update. A history that is full may hide any number of attempts.
func (s *Swarm) outOfAttempts(of *service, node *fleet.Node, now time.Time) bool {
	if of.Restart.MaxAttempts == 0 {
		return false
	}
	attempts := map[int]int{} // by slot
	for _, task := range s.tasksOf[of.ID] {
		inWindow := of.Restart.Window == 0 || now.Sub(task.Changed) <= of.Restart.Window
		if !task.Live() && inWindow && !task.Created.Before(of.UpdateStarted) {
			attempts[task.Slot]++
		}
	}
	return slices.ContainsFunc(s.tasksOn[node.ID], func(task *fleet.Task) bool {
		return task.ServiceID == of.ID && task.Live() && attempts[task.Slot] >= min(of.Restart.MaxAttempts, pastTasksKept)
	})
}

// RunsOnAnyMachineLike reports whether a service is global, and asks of a node only its role and its platform.
// Such a service must expect machines to come and go. One that is pinned by a name or a label may have no other.
func (s *Swarm) RunsOnAnyMachineLike(serviceID string, node *fleet.Node) bool {
	of := s.services[serviceID]
	if of == nil || !of.Global {
		return false
	}
	peer := &fleet.Node{Spec: fleet.Spec{Role: node.Role}, OS: node.OS, Arch: node.Arch}
	return of.constraints.Fits(peer)
}

// WhyMayHoldData says why a node's machine may have data that exists nowhere else, or gives "".
func (s *Swarm) WhyMayHoldData(node *fleet.Node) string {
	for _, task := range s.tasksOn[node.ID] {
		switch of := s.services[task.ServiceID]; {
		case task.Attachment() && !task.State.Finished():
			return "a plain container runs on it"
		case task.Attachment(), s.RunsOnAnyMachineLike(task.ServiceID, node):
		case of == nil && task.WritesLocally:
			return "a service that has been removed had a writable volume or bind mount on it"
		case task.WritesLocally:
			return of.Name + " has had a writable volume or bind mount on it"
		case of != nil && of.ImageHasVolume:
			return of.Name + " has run on it, and its image declares a volume"
		}
	}
	return ""
}
