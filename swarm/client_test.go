package swarm

import (
	"errors"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	types "github.com/docker/docker/api/types/swarm"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/testing/standin"
)

func connect(t *testing.T) (*Client, *sim.World, *standin.Server) {
	t.Helper()
	world := sim.New()
	engine := standin.Engine(t, world)
	engine.Setenv(t)
	client, err := New("")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client, world, engine
}

func TestRefusalsGetTheirMeaning(t *testing.T) {
	client, world, _ := connect(t)
	ctx, node, record := t.Context(), world.Join(&sim.Machine{}), fleet.Record{Name: "a", Data: []byte("a")}
	_, firstErr := client.CreateRecord(ctx, record)
	_, secondErr := client.CreateRecord(ctx, record)
	for want, got := range map[error]error{
		nil: firstErr, fleet.ErrExists: secondErr, fleet.ErrNotFound: client.RemoveNode(ctx, "absent", false),
		fleet.ErrNotDown: client.RemoveNode(ctx, node.ID, false), fleet.ErrConflict: client.UpdateNode(ctx, node.ID, node.Version-1, node.Spec),
	} {
		if !errors.Is(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
	world.Promote(node)
	world.SetState(node, fleet.NodeDown)
	if _, err := client.Nodes(ctx); !errors.Is(err, fleet.ErrNoQuorum) {
		t.Error(err)
	}
}

func TestOnlyReadyAndDownAreTakenAtTheirWord(t *testing.T) {
	client, world, engine := connect(t)
	node := world.Join(&sim.Machine{})
	world.SetState(node, "disconnected")
	if read, err := client.Node(t.Context(), node.ID); err != nil || read.State != fleet.NodeUnknown {
		t.Error(read, err)
	}
	engine.Answer("/nodes/", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write([]byte(`{"ID": "a node with that id for a hostname"}`))
	})
	if _, err := client.Node(t.Context(), node.ID); !errors.Is(err, fleet.ErrNotFound) {
		t.Error(err)
	}
}

func TestTasksThatAreTooBigAreReadServiceByService(t *testing.T) {
	client, world, engine := connect(t)
	world.AddService("web", nil, world.Control, world.Control)
	world.AddService("db", nil, world.Control)
	world.Attach(world.Control, "backend")
	engine.Answer(`"attachment":true,"container"`, standin.EngineError(http.StatusInternalServerError, "rpc error: code = ResourceExhausted desc = grpc: received message larger than max"))
	if tasks, err := client.Tasks(t.Context(), fleet.TaskFilter{}); err != nil || len(tasks) != 4 || engine.Count(`/tasks.*"service"`) != 2 {
		t.Error(tasks, err)
	}
}

func TestPreviousSpecCountsOnlyIfItsTasksDiffer(t *testing.T) {
	for name, c := range map[string]struct {
		previous *types.ServiceSpec
		want     bool
	}{
		"none":          {nil, false},
		"other labels":  {&types.ServiceSpec{Annotations: types.Annotations{Labels: map[string]string{"a": "b"}}}, false},
		"another image": {&types.ServiceSpec{TaskTemplate: types.TaskSpec{ContainerSpec: &types.ContainerSpec{Image: "old"}}}, true},
		"other ports":   {&types.ServiceSpec{EndpointSpec: &types.EndpointSpec{Ports: []types.PortConfig{{PublishedPort: 80}}}}, true},
	} {
		if got := toService(&types.Service{PreviousSpec: c.previous}).HasPrevious; got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestAbsentEngineIsNamed(t *testing.T) {
	host := "unix://" + filepath.Join(t.TempDir(), "none")
	client, err := New(host)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := client.Engine(t.Context()); err == nil || !strings.Contains(err.Error(), "no Docker engine answers at "+host) {
		t.Error(err)
	}
}
