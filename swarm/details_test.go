package swarm

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	types "github.com/docker/docker/api/types/swarm"
)

func TestClusterVolumesAreAskedOnlyOfAnEngineThatHasThem(t *testing.T) {
	client, _, engine := connect(t)
	engine.Answer("GET /volumes", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"Volumes": [{"Name": "local"}, {"Name": "data", "ClusterVolume": {"PublishStatus": [{"NodeID": "n1", "State": "published"}]}}]}`)
	})
	if volumes, err := client.Volumes(t.Context()); err != nil || len(volumes)+engine.Count("/volumes") > 0 {
		t.Errorf("Docker 20.10 was asked: %v, %v", volumes, err)
	}
	engine.Answer("/_ping", func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Api-Version", "1.42") })
	if volumes, err := client.Volumes(t.Context()); err != nil || fmt.Sprint(volumes) != "[{data [n1]}]" {
		t.Errorf("%v, %v", volumes, err)
	}
}

func TestATasksErrorLacksItsCommand(t *testing.T) {
	const quoting = `starting container failed: exec: "redis-server --requirepass swordfish": stat redis-server --requirepass swordfish: no such file`
	if got := toTask(&types.Task{Status: types.TaskStatus{Err: quoting}}).Err; strings.Contains(got, "swordfish") || !strings.HasPrefix(got, "starting container failed") {
		t.Error(got)
	}
}
