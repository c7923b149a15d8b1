package standin

import (
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/swarm"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/sim"
)

var apiVersion = regexp.MustCompile(`^/v[\d.]+`)

type engine struct{ *Server }

// Engine serves the world as the Engine API of its first manager, on a socket of its own.
func Engine(tb testing.TB, world *sim.World) *Server {
	tb.Helper()
	e := engine{&Server{Link: world.Connect(world.Control)}}
	folder, err := os.MkdirTemp("", "engine") //nolint:usetesting // a test's own folder can be too long a path for a socket
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = os.RemoveAll(folder) })
	socket := filepath.Join(folder, "docker.sock")
	listener, err := new(net.ListenConfig).Listen(tb.Context(), "unix", socket)
	if err != nil {
		tb.Fatal(err)
	}
	routes := e.routes()
	server := &httptest.Server{Listener: listener, Config: &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Api-Version", "1.41")
		if r.URL.Path = apiVersion.ReplaceAllString(r.URL.Path, ""); !e.intercepted(r.Method+" "+r.URL.Path+"?"+r.URL.Query().Get("filters"), w, r) {
			routes.ServeHTTP(w, r)
		}
	})}}
	server.Start()
	tb.Cleanup(server.Close)
	e.URL = "unix://" + socket
	e.Env = []string{"DOCKER_HOST=" + e.URL, "DOCKER_CONTEXT=", "DOCKER_CERT_PATH=", "DOCKER_API_VERSION="}
	return e.Server
}

// EngineError answers as the engine does when it refuses a request.
func EngineError(status int, message string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { sendJSON(w, status, object{"message": message}) }
}

// refusalOf gives a real engine's status and words for each of the world's errors.
func refusalOf(err error) http.HandlerFunc {
	switch {
	case errors.Is(err, fleet.ErrNotFound):
		return EngineError(http.StatusNotFound, "not found")
	case errors.Is(err, fleet.ErrExists):
		return EngineError(http.StatusConflict, "rpc error: code = AlreadyExists desc = config already exists")
	case errors.Is(err, fleet.ErrConflict):
		return EngineError(http.StatusInternalServerError, "rpc error: code = Unknown desc = update out of sequence")
	case errors.Is(err, fleet.ErrNotDown):
		return EngineError(http.StatusBadRequest, "rpc error: code = FailedPrecondition desc = node is not down and can't be removed")
	case errors.Is(err, fleet.ErrNotManager):
		return EngineError(http.StatusServiceUnavailable, "This node is not a swarm manager.")
	case errors.Is(err, fleet.ErrNoQuorum):
		return EngineError(http.StatusInternalServerError, "rpc error: code = Unknown desc = The swarm does not have a leader.")
	default:
		return EngineError(http.StatusInternalServerError, err.Error())
	}
}

func (e engine) routes() *http.ServeMux {
	mux := http.NewServeMux()
	for pattern, answer := range map[string]func(*http.Request) (any, error){
		"/_ping": func(*http.Request) (any, error) { return "OK", nil },
		"GET /info": func(r *http.Request) (any, error) {
			info, err := e.Link.Engine(r.Context())
			return object{"SystemTime": info.Time, "Name": info.Hostname, "ServerVersion": info.Version, "Swarm": object{"NodeID": info.NodeID, "ControlAvailable": true}}, err
		},
		"GET /swarm": func(r *http.Request) (any, error) {
			_, err := e.Link.Engine(r.Context())
			return swarm.Swarm{ClusterInfo: swarm.ClusterInfo{ID: "simulated"}, JoinTokens: swarm.JoinTokens{Worker: "SWMTKN-1-simulated"}}, err
		},
		"GET /nodes": func(r *http.Request) (any, error) {
			list := e.Link.Nodes
			if slices.Contains(filtered(r, "role"), string(fleet.Manager)) {
				list = e.Link.Managers
			}
			nodes, err := list(r.Context())
			return each(nodes, describeNode), err
		},
		"GET /nodes/{id}": func(r *http.Request) (any, error) {
			node, err := e.Link.Node(r.Context(), r.PathValue("id"))
			return describeNode(node), err
		},
		"DELETE /nodes/{id}": func(r *http.Request) (any, error) {
			return nil, e.Link.RemoveNode(r.Context(), r.PathValue("id"), r.URL.Query().Has("force"))
		},
		"GET /services": func(r *http.Request) (any, error) {
			services, err := e.Link.Services(r.Context())
			return each(services, describeService), err
		},
		"GET /networks": func(r *http.Request) (any, error) {
			networks, err := e.Link.Networks(r.Context())
			return each(networks, func(n fleet.Network) object { return object{"Id": n.ID, "Name": n.Name, "Driver": "overlay"} }), err
		},
		"GET /configs": func(r *http.Request) (any, error) {
			records, err := e.Link.Records(r.Context(), filtered(r, "name")[0])
			return each(records, describeConfig), err
		},
		"DELETE /configs/{id}":      func(r *http.Request) (any, error) { return nil, e.Link.DeleteRecord(r.Context(), r.PathValue("id")) },
		"POST /nodes/{id}/update":   e.updateNode,
		"GET /tasks":                e.tasks,
		"POST /configs/create":      e.writeConfig,
		"POST /configs/{id}/update": e.writeConfig,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if body, err := answer(r); err != nil {
				refusalOf(err)(w, r)
			} else {
				sendJSON(w, http.StatusOK, body)
			}
		})
	}
	mux.HandleFunc("GET /events", e.events)
	return mux
}

func filtered(r *http.Request, key string) []string {
	args, _ := filters.FromJSON(r.URL.Query().Get("filters")) // the real client made it
	return args.Get(key)
}

func versionOf(r *http.Request) uint64 {
	version, _ := strconv.ParseUint(r.URL.Query().Get("version"), 10, 64) // none is a conflict
	return version
}

func (e engine) updateNode(r *http.Request) (any, error) {
	var spec swarm.NodeSpec
	if err := json.NewDecoder(r.Body).Decode(&spec); err != nil {
		return nil, err
	}
	return nil, e.Link.UpdateNode(r.Context(), r.PathValue("id"), versionOf(r),
		fleet.Spec{Name: spec.Name, Labels: spec.Labels, Role: fleet.Role(spec.Role), Availability: fleet.Availability(spec.Availability)})
}

func (e engine) writeConfig(r *http.Request) (any, error) {
	var spec swarm.ConfigSpec
	if err := json.NewDecoder(r.Body).Decode(&spec); err != nil {
		return nil, err
	}
	record := fleet.Record{ID: r.PathValue("id"), Version: versionOf(r), Name: spec.Name, Labels: spec.Labels, Data: spec.Data}
	if record.ID != "" {
		return nil, e.Link.RelabelRecord(r.Context(), record)
	}
	id, err := e.Link.CreateRecord(r.Context(), record)
	return object{"ID": id}, err
}

func (e engine) tasks(r *http.Request) (any, error) {
	tasks, err := e.Link.Tasks(r.Context(), fleet.TaskFilter{IDs: filtered(r, "id"), NodeIDs: filtered(r, "node"), ServiceIDs: filtered(r, "service")})
	runtimes := filtered(r, "runtime")
	return each(slices.DeleteFunc(tasks, func(t fleet.Task) bool {
		return !slices.Contains(runtimes, map[bool]string{true: "attachment", false: "container"}[t.Attachment()])
	}), describeTask), err
}

func (e engine) events(w http.ResponseWriter, r *http.Request) {
	stream := http.NewResponseController(w)
	_ = stream.Flush()
	_ = e.Link.Watch(r.Context(), "", func() { // the stream's end is the only answer to any error
		_, _ = w.Write([]byte(`{"Type":"node","Action":"update"}` + "\n"))
		_ = stream.Flush()
	})
}

func describeNode(n fleet.Node) swarm.Node {
	node := swarm.Node{
		ID: n.ID, Meta: swarm.Meta{Version: swarm.Version{Index: n.Version}, CreatedAt: n.Joined, UpdatedAt: n.Updated},
		Spec: swarm.NodeSpec{Annotations: swarm.Annotations{Name: n.Name, Labels: n.Labels}, Role: swarm.NodeRole(n.Role), Availability: swarm.NodeAvailability(n.Availability)},
		Description: swarm.NodeDescription{
			Hostname: n.Hostname, Platform: swarm.Platform{OS: n.OS, Architecture: n.Arch}, Engine: swarm.EngineDescription{Labels: n.EngineLabels},
			Resources: swarm.Resources{MemoryBytes: n.Resources["memory"]},
		},
		Status: swarm.NodeStatus{State: swarm.NodeState(n.State), Addr: n.Addr.String()},
	}
	if n.State == fleet.NodeReady {
		// A real Ready node carries about this much of certificates and plugins, and the benchmarks should too.
		node.Description.TLSInfo.CertIssuerPublicKey = make([]byte, 900)
	}
	if n.InRaft() {
		reachability := map[fleet.RaftState]swarm.Reachability{fleet.RaftReachable: swarm.ReachabilityReachable, fleet.RaftUnreachable: swarm.ReachabilityUnreachable}
		node.ManagerStatus = &swarm.ManagerStatus{Leader: n.Leader, Reachability: reachability[n.Raft], Addr: net.JoinHostPort(n.RaftAddr.String(), "2377")}
	}
	return node
}

// describeTaskSpec gives a task that writes locally a volume.
func describeTaskSpec(reserved fleet.Resources, writesLocally bool) object {
	spec := object{}
	if reserved != nil {
		spec["Resources"] = object{"Reservations": object{"MemoryBytes": reserved["memory"]}}
	}
	if writesLocally {
		spec["ContainerSpec"] = object{"Mounts": []object{{"Type": "volume", "Target": "/data"}}}
	}
	return spec
}

func describeService(s fleet.Service) object {
	template, mode := describeTaskSpec(s.Needs.Reserved, s.WritesLocally), object{}
	template["Placement"] = object{"Constraints": s.Constraints}
	if s.Restart.Never {
		template["RestartPolicy"] = object{"Condition": "none"}
	}
	if s.Replicas > 0 {
		mode["Replicated"] = object{"Replicas": s.Replicas}
	}
	service := object{"ID": s.ID, "Version": object{"Index": s.Version}, "Spec": object{
		"Name": s.Name, "Labels": s.Labels, "TaskTemplate": template, "Mode": mode,
	}}
	if s.Update != "" {
		service["UpdateStatus"], service["PreviousSpec"] = object{"State": s.Update, "StartedAt": s.UpdateStarted}, object{}
	}
	return service
}

func describeTask(t fleet.Task) object {
	return object{
		"ID": t.ID, "NodeID": t.NodeID, "ServiceID": t.ServiceID, "Slot": t.Slot, "CreatedAt": t.Created, "DesiredState": t.Desired, "Spec": describeTaskSpec(t.Reserved, t.WritesLocally),
		"Status": object{"State": t.State, "Timestamp": t.Changed, "Err": t.Err},
		"NetworksAttachments": each(t.Addresses, func(a fleet.NetworkAddress) object {
			return object{"Network": object{"ID": a.NetworkID}, "Addresses": []string{a.Addr.String() + "/24"}}
		}),
	}
}

func describeConfig(r fleet.Record) object {
	return object{"ID": r.ID, "Version": object{"Index": r.Version}, "UpdatedAt": r.Updated, "Spec": object{"Name": r.Name, "Labels": r.Labels, "Data": r.Data}}
}
