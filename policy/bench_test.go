package policy

import (
	"fmt"
	"testing"
	"time"
)

func BenchmarkDecide(b *testing.B) {
	for _, count := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			s := newScene()
			s.group.Overprovisions = true
			for i := range count - len(s.subjects) {
				n := s.node()
				switch i % 10 {
				case 0:
					n.dead()
				case 1:
					n.presumed().down(day - time.Minute)
				case 2:
					n.failed()
				case 3:
					s.runs(n, "node.role==worker")
				default:
					n.adopted()
				}
			}
			for i, v := range Decide(s.tagged(nil).snapshot(), s.settings, now).Verdicts {
				if v.Step == StepLabel {
					s.subjects[i].Spec = *v.Spec
				}
			}
			snapshot := s.snapshot()
			b.ReportAllocs()
			for b.Loop() {
				Decide(snapshot, s.settings, now)
			}
		})
	}
}

// Each reimage of a machine leaves a node behind. The time for a node must not grow with their number.
func BenchmarkDecideOldNodesOfOneMachine(b *testing.B) {
	for _, adopted := range []bool{false, true} {
		for _, count := range []int{1000, 10_000} {
			b.Run(fmt.Sprintf("adopted=%v/%d", adopted, count), func(b *testing.B) {
				s := newScene()
				first := s.node().failed()
				for i := range count {
					n := s.twin(first)
					n.Joined = first.Joined.Add(time.Duration(i+1) * time.Second)
					if adopted {
						n.machine = first.machine
						n.adopted()
					}
					if i < count-1 {
						n.failed()
					}
				}
				if v := s.decide(first); v.Class != Superseded {
					b.Fatalf("the oldest node is %s: %s", v.Class, v.Reason)
				}
				snapshot := s.snapshot()
				b.ReportAllocs()
				for b.Loop() {
					Decide(snapshot, s.settings, now)
				}
			})
		}
	}
}
