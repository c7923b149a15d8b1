package swarm_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/nodekeeper/nodekeeper/swarm"
)

func Example() {
	// This server stands in for a manager. With a real one, pass "" to use DOCKER_HOST or the local socket.
	manager := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Api-Version", "1.45")
		fmt.Fprint(w, `[{"ID": "x7k2", "Description": {"Hostname": "agents000002"}, "Status": {"State": "down"}}]`)
	}))
	defer manager.Close()

	client, err := swarm.New("tcp://" + manager.Listener.Addr().String())
	if err != nil {
		fmt.Println(err)
		return
	}
	defer client.Close()
	nodes, err := client.Nodes(context.Background())
	if err != nil {
		fmt.Println(err)
		return
	}
	for _, node := range nodes {
		fmt.Println(node.Hostname, "is", node.State)
	}
	// Output: agents000002 is down
}
