//go:build e2e

package e2e

import (
	"errors"
	"net"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/testing/lab"
	"github.com/nodekeeper/nodekeeper/internal/testing/standin"
)

// shell runs a line with these variables added to the rig's, and gives its stdout.
func (r *rig) shell(line string, env ...string) string {
	r.tb.Helper()
	var stderr strings.Builder
	command := exec.CommandContext(r.tb.Context(), "sh", "-ec", line)
	command.Env, command.Stderr = slices.Concat(r.env, env), &stderr
	output, err := command.Output()
	if r.tb.Logf("$ %s\n%s%s", line, output, &stderr); err != nil {
		r.tb.Fatal(err)
	}
	return string(output)
}

func TestTheStackRemovesANode(t *testing.T) {
	t.Parallel()
	// The stack mounts the usual socket. Each host has a /run of its own, so that is not the system's.
	if target, err := filepath.EvalSymlinks("/var/run"); target != "/run" {
		t.Fatalf("/var/run must be a link to /run, and is %q (%v)", target, err)
	}
	r := newSimulatedRig(t, sim.AutoScaling)
	r.Lab = lab.New(t)
	r.first = r.launch("-H", "unix:///run/docker.sock")
	r.first.InitSwarm()
	worker := r.join(fleet.Worker)

	// The task is on the manager's network, so the cloud's stand-in gets a port on that loopback.
	target, _ := url.Parse(r.cloud.URL)
	cloud := httptest.NewUnstartedServer(httputil.NewSingleHostReverseProxy(target))
	cloud.Listener.Close()
	r.first.Within(func() (err error) {
		cloud.Listener, err = new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
		return err
	})
	cloud.Start()
	defer cloud.Close()

	folder := t.TempDir()
	environment := "version: '3.8'\nservices:\n  nodekeeper:\n    environment:\n      - " + strings.Join(standin.AWSEnv(cloud.URL), "\n      - ")
	if err := errors.Join(
		os.Symlink(binary(t), filepath.Join(folder, runtime.GOARCH)),
		os.WriteFile(filepath.Join(folder, "cloud.yaml"), []byte(environment), 0o600),
		os.WriteFile(filepath.Join(folder, "settings.yaml"), []byte("aws: {groups: [agents]}\npolicy: {scaled_in: {grace: 1s}}"), 0o600),
	); err != nil {
		t.Fatal(err)
	}
	// An engine tries a pull before each task, so the image's name points at a closed port of the host itself.
	r.shell(`../deploy/package/image.sh "$FOLDER/image.tar" test "$FOLDER/$ARCH"
		docker load -i "$FOLDER/image.tar"
		docker tag "nodekeeper:test-$ARCH" "$IMAGE"
		SETTINGS=$FOLDER/settings.yaml docker stack deploy --resolve-image never -c ../deploy/stack.yaml -c "$FOLDER/cloud.yaml" nodekeeper`,
		"FOLDER="+folder, "ARCH="+runtime.GOARCH, "IMAGE=127.0.0.1:1/nodekeeper:test", "DOCKER_CONFIG="+folder, "DOCKER_HOST="+r.first.DockerHost())
	r.awaitAdoption(r.first, r.first, worker)
	if tasks := r.first.Docker("service", "ps", "--format", "{{.Node}}", "nodekeeper_nodekeeper"); strings.Contains(tasks, worker.Name) {
		t.Errorf("a worker has a task:\n%s", tasks)
	}

	r.destroy(worker)
	r.Eventually("the worker is removed", func() bool { return r.first.Lacks(worker.NodeID) })
	r.Eventually("the history names the manager", func() bool {
		return strings.Contains(r.run(r.first, 0, "history", "-o", "json"), "root@"+r.first.Name+" (run)")
	})
}

func TestThePluginRunsUnderTheDockerCommand(t *testing.T) {
	t.Parallel()
	r := newRig(t, sim.AutoScaling)
	folder := t.TempDir()
	// This ssh runs the remote command, which is its last argument, against the manager's engine.
	if err := errors.Join(
		os.Mkdir(filepath.Join(folder, "cli-plugins"), 0o700),
		os.Symlink(binary(t), filepath.Join(folder, "cli-plugins", "docker-nodekeeper")),
		os.WriteFile(filepath.Join(folder, "ssh"), []byte("#!/bin/sh\nfor last; do :; done\nDOCKER_HOST="+r.first.DockerHost()+" exec sh -c \"$last\"\n"), 0o700),
	); err != nil {
		t.Fatal(err)
	}
	r.env = slices.Concat(r.env, standin.Metadata(t, r.world, r.first.machine).Env,
		[]string{"DOCKER_CONFIG=" + folder, "PATH=" + folder + ":" + os.Getenv("PATH"), "NODEKEEPER_AWS_GROUPS="})
	// Until a context is chosen, DOCKER_HOST keeps the docker command away from the system's engine.
	r.shell(`docker context create lab --docker "host=$DOCKER_HOST"
		docker context create far --docker host=ssh://manager.invalid
		docker context create absent --docker "host=unix://$DOCKER_CONFIG/absent.sock"
		docker context use lab`, "DOCKER_HOST="+r.first.DockerHost())
	for line, want := range map[string]string{
		"docker --help":          "Find and remove dead swarm nodes",
		"docker help nodekeeper": "nodekeeper plan --discover",
		"docker --context far nodekeeper plan --aws-group agents -o json":                   r.first.NodeID,
		"docker -H " + r.first.DockerHost() + " nodekeeper plan --aws-group agents -o json": r.first.NodeID,
		"docker nodekeeper cleanup --discover || echo exit $?":                              "exit 2",
	} {
		if !strings.Contains(r.shell(line), want) {
			t.Errorf("%s does not print %q", line, want)
		}
	}

	_, pasted, _ := strings.Cut(r.shell("docker nodekeeper plan --discover"), "ones:\n")
	r.shell("docker context use absent")
	if done := r.shell(pasted); !strings.Contains(r.first.Inspect(r.first.NodeID, "{{.Spec.Labels}}"), fleet.LabelOwner) {
		t.Errorf("%q did not adopt the manager:\n%s", pasted, done)
	}
}
