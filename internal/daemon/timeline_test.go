package daemon

import (
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/store"
)

func TestEventsOutlastALostQuorumAndTheirCopy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		world := sim.New()
		link, noLeader := world.Connect(world.Control), atomic.Bool{}
		link.Intercept = func(_ sim.Call, proceed func() error) error {
			if noLeader.Load() {
				time.Sleep(20 * time.Second)
				return fleet.ErrNoQuorum
			}
			return proceed()
		}
		d, stop, stopped := &Daemon{Identity: "me", Timeline: NewTimeline(link)}, make(chan struct{}), make(chan struct{})
		go func() {
			defer close(stopped)
			d.Timeline.run(t.Context(), stop, slog.New(slog.DiscardHandler))
		}()

		noLeader.Store(true)
		lostAt := time.Now()
		d.notify(Event{Type: "quorum-lost-started", Notify: true}, Event{Type: "only for the log"})
		if shown := d.view(t.Context()).Events; len(shown) != 1 || time.Since(lostAt) > timelineWait {
			t.Errorf("after %s the page shows %+v", time.Since(lostAt), shown)
		}
		time.Sleep(10 * time.Minute)
		noLeader.Store(false)
		time.Sleep(time.Minute)
		if shown := d.view(t.Context()); len(shown.Events) != 1 || len(shown.Trouble) > 0 {
			t.Errorf("once it is stored, the page shows %+v", shown)
		}
		d.notify(Event{Type: "removed", Notify: true})
		close(stop)
		<-stopped

		stored, err := store.Events(t.Context(), link)
		if err != nil || len(stored) != 2 || !stored[0].Time.Equal(lostAt) {
			t.Errorf("%+v, %v", stored, err)
		}
	})
}
