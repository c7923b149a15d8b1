//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	wire "encoding/binary"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/doctor"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/testing/lab"
)

func (r *rig) awaitReplicas(service string, count int) {
	r.tb.Helper()
	r.Eventually(service+" runs its replicas", func() bool { return len(r.first.RunningOn(service)) == count })
}

func (r *rig) awaitUpdate(service, state string) {
	r.tb.Helper()
	r.Eventually("the update of "+service+" is "+state, func() bool {
		out, _ := r.first.Try("service", "inspect", "--format", "{{.UpdateStatus.State}}", service)
		return out == state
	})
}

func TestFixesOfServicesAndNetworksWorkWhenPasted(t *testing.T) {
	t.Parallel()
	r := newRig(t, sim.Uniform)
	manager, p := r.first, r.anHourLater()
	manager.LoadImage()
	manager.Docker("network", "create", "--driver", "overlay", "--internal", "--subnet", "10.135.0.0/29", "small")
	manager.CreateService("web", "--replicas", "2")
	r.awaitReplicas("web", 2)
	p.awaitHealth()

	manager.CreateService("typo", "--constraint", "node.labels.dsik==ssd")
	manager.CreateService("torn", "--constraint", "node.role==manager", "--constraint", "node.role==worker")
	manager.CreateService("job", "--mode", "replicated-job", "--constraint", "node.labels.nowhere==true")
	manager.CreateService("label", "--replicas", "0", "--label", fleet.LabelUpdateTimeout+"=10")
	manager.Docker("network", "create", "--driver", "overlay", "--subnet", "10.135.0.0/24", "overlapping")
	manager.Docker("service", "update", "--detach", "--no-resolve-image", "--entrypoint", "/absent", "web")
	manager.CreateService("tight", "--network", "small", "--replicas", "4", "--update-order", "start-first")
	p.cure("unschedulable", "--constraint-rm node.labels.dsik==ssd typo")
	p.cure("unschedulable", "--constraint-rm node.labels.nowhere==true job")
	p.cure("unschedulable", "--constraint-rm node.role==worker torn")
	p.cure("stuck-update", "--label-add")
	p.cure("unallocated", "network rm")
	r.awaitUpdate("web", "paused")
	p.cure("stuck-update", "rollback --detach web")

	r.awaitReplicas("tight", 4)
	manager.Docker("service", "update", "--detach", "--no-resolve-image", "--env-add", "VERSION=2", "tight")
	if finding := p.awaitFinding("unallocated", "inspect small"); finding.Subject != "tight" {
		t.Errorf("the task with no address is not traced to its network: %+v", finding)
	}
	p.cure("stuck-update", "rollback --detach tight")
	manager.Docker("service", "rm", "tight", "job")

	manager.Docker("node", "update", "--availability", "pause", manager.NodeID)
	p.cure("unschedulable", "--availability active")
	r.run(manager, 0, "pause")
	p.cure("paused", "resume")
	r.beginToJoin()
	listed, err := p.shell(p.awaitFinding("long-unknown", "node inspect").Fix)
	halfJoined := regexp.MustCompile(`\b[a-z0-9]{25}\b`).FindString(listed)
	if err != nil || halfJoined == "" {
		t.Fatalf("the fix lists no node: %v: %s", err, listed)
	}
	manager.Docker("node", "rm", halfJoined)
	p.awaitHealth()
}

// beginToJoin asks the lab's manager for a worker's certificate, and goes no further, as a machine that dies while it joins.
func (r *rig) beginToJoin() {
	r.tb.Helper()
	token := r.first.Docker("swarm", "join-token", "-q", "worker")
	var connection net.Conn
	r.first.Within(func() (err error) {
		connection, err = new(net.Dialer).DialContext(r.tb.Context(), "tcp", r.first.Addr.String()+":2377")
		return err
	})
	defer connection.Close()
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader) // any failure here leaves no node, which fails the test
	signingRequest, _ := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, key)
	// A gRPC message is a flag, a length and protobuf fields; here 2 is the signing request, and 3 the token.
	var message []byte
	for number, value := range map[byte][]byte{2: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: signingRequest}), 3: []byte(token)} {
		message = append(wire.AppendUvarint(append(message, number<<3|2), uint64(len(value))), value...)
	}
	body := append(wire.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)
	request, _ := http.NewRequestWithContext(r.tb.Context(), http.MethodPost, "https://manager/docker.swarmkit.v1.NodeCA/IssueNodeCertificate", bytes.NewReader(body))
	request.Header.Set("Content-Type", "application/grpc")
	response, err := (&http.Transport{
		DialContext:       func(context.Context, string, string) (net.Conn, error) { return connection, nil },
		ForceAttemptHTTP2: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
	}).RoundTrip(request)
	if err != nil {
		r.tb.Fatal(err)
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body)
}

func TestFixRecreatesAFullIngress(t *testing.T) {
	t.Parallel()
	r := newRig(t, sim.Uniform)
	manager, p := r.first, r.patientOn(r.first)
	manager.LoadImage()
	if out, err := p.shell("docker network rm ingress"); err != nil {
		t.Fatal(err, out)
	}
	r.Eventually("the ingress network is small", func() bool {
		_, err := manager.Try("network", "create", "--driver", "overlay", "--ingress", "--subnet", "10.136.0.0/29", "ingress")
		return err == nil
	})
	// They have no replicas, since a published port needs IPVS in the kernel only once a task runs. Each still takes an address.
	sites := []string{"a", "b", "c", "d"}
	for i, site := range sites {
		manager.CreateService(site, "--endpoint-mode", "vip", "--replicas", "0", "--publish", []string{"8000:80", "8001:53/udp", "80", "8003:80"}[i])
	}
	p.awaitFinding("address-pressure", "published=30000")
	ports := func() string {
		return manager.Docker(append([]string{"service", "inspect", "--format", "{{json .Endpoint.Ports}}"}, sites...)...)
	}
	before := ports()
	p.cure("address-pressure", "--ingress")
	r.Eventually("the same ports are published", func() bool { return ports() == before })
	if subnet := manager.Docker("network", "inspect", "--format", "{{(index .IPAM.Config 0).Subnet}}", "ingress"); !strings.HasSuffix(subnet, "/24") {
		t.Errorf("ingress is %s", subnet)
	}
	p.awaitHealth()
}

func TestFixesOfNodesWorkWhenPasted(t *testing.T) {
	t.Parallel()
	r := newRig(t, sim.Uniform)
	r.env = append(r.env, "NODEKEEPER_POLICY_SUPERSEDED_GRACE=0s")
	manager, p := r.first, r.patientOn(r.first)
	manager.LoadImage()
	manager.CreateService("web", "--replicas", "2")
	manager.Docker("create", "--name", "base", lab.Image, "/busybox")
	manager.Docker("commit", "--change", "VOLUME /data", "base", "stateful:1")
	manager.Docker("service", "create", "--detach", "--no-resolve-image", "--endpoint-mode", "dnsrr", "--stop-grace-period", "1s",
		"--replicas", "2", "--name", "store", "stateful:1", "/busybox", "sleep", "3600")
	r.awaitReplicas("web", 2)
	r.awaitReplicas("store", 2)
	worker := r.join(fleet.Worker)
	worker.LoadImage()
	if finding := p.awaitFinding("crowded", "ps --no-trunc store"); !strings.Contains(finding.Detail, "/data") {
		t.Errorf("the image's volume is not named: %+v", finding)
	}
	manager.Docker("service", "rm", "store")
	p.cure("crowded", "--force")
	r.awaitUpdate("web", "completed")
	if p.awaitHealth(); !slices.Contains(manager.RunningOn("web"), worker.Name) {
		t.Error("no replica has moved to the new node")
	}
	manager.Docker("service", "rm", "web")

	manager.Docker("node", "update", "--label-add", "db=true", worker.NodeID)
	manager.CreateService("db", "--constraint", "node.labels.db==true", "--mount", "type=volume,target=/data")
	r.run(manager, 0, "cleanup")
	old := worker.NodeID
	worker.Reimage()
	worker.LoadImage()
	worker.Join(manager.Host, fleet.Worker)
	manager.AwaitState(old, fleet.NodeDown)
	p.awaitFinding("unschedulable", "--label-add db=true "+worker.NodeID) // from the old node, and then from the history
	r.run(manager, 0, "cleanup")
	p.cure("unschedulable", "--label-add db=true "+worker.NodeID)
	r.Eventually("db runs on the worker again", func() bool { return worker.Docker("ps", "-q") != "" })

	worker.Unplug()
	manager.AwaitState(worker.NodeID, fleet.NodeDown)
	r.run(manager, 0, "retire", worker.NodeID, "--yes")
	worker.Plug()
	leave := p.awaitFinding("removed-running", "swarm leave --force")
	if _, err := p.shell(leave.Fix); err == nil || manager.Lacks(manager.NodeID) {
		t.Fatal("the fix for the removed machine acted on the manager")
	}
	volumes := worker.Docker("volume", "ls", "-q")
	r.patientOn(worker).paste(leave)
	r.Eventually("its containers have stopped", func() bool { return worker.Docker("ps", "-q") == "" })
	if left := worker.Docker("volume", "ls", "-q"); left != volumes || left == "" {
		t.Errorf("the machine had the volumes %q, and now has %q", volumes, left)
	}
	worker.Join(manager.Host, fleet.Worker)
	p.awaitNo("removed-running", "")
	manager.Docker("service", "rm", "db")

	// The policy keeps one of these nodes, and the other is from no group, so no fix may remove either.
	r.env = append(r.env, "NODEKEEPER_POLICY_SCALED_IN_ACTION=keep")
	laptop := r.outsider("laptop", "10.9.0.1")
	laptop.PowerOff()
	kept := r.holdNetwork("backend")
	p.paste(p.awaitFinding("held-network", "explain "+kept.NodeID))
	p.paste(p.awaitFinding("unmanaged-down", "explain "+laptop.NodeID))
	if manager.Lacks(kept.NodeID) || manager.Lacks(laptop.NodeID) {
		t.Error("a fix removed a node that the policy keeps")
	}

	// A cleanup would also remove the failed node, so the fix names the dead one alone.
	r.env = append(r.env, "NODEKEEPER_POLICY_SCALED_IN_ACTION=remove", "NODEKEEPER_POLICY_SCALED_IN_GRACE=0s")
	worker.Unplug()
	manager.AwaitState(worker.NodeID, fleet.NodeDown)
	p.cure("held-network", "retire "+kept.NodeID)
}

func TestFixesOfManagersWorkWhenPasted(t *testing.T) {
	t.Parallel()
	r := newRig(t, sim.AutoScaling)
	second, third := r.join(fleet.Worker), r.join(fleet.Worker)
	r.world.Do(func() { r.first.machine.Lifecycle = sim.Waiting })
	p := r.patientOn(r.first)
	p.paste(p.awaitFinding("leaving-managers", "node promote "+second.NodeID))
	p = r.patientOn(second)
	r.Eventually("the new manager is Reachable", func() bool { return r.first.Inspect(second.NodeID, "{{.ManagerStatus.Reachability}}") == "reachable" })
	p.cure("leaving-managers", "node demote "+r.first.NodeID)

	r.destroy(r.first)
	r.Eventually("a third node is promoted", func() bool { _, err := second.Try("node", "promote", third.NodeID); return err == nil })
	r.Eventually("it is Reachable", func() bool { return second.Inspect(third.NodeID, "{{.ManagerStatus.Reachability}}") == "reachable" })
	r.Eventually("the engine knows of it", func() bool {
		return strings.Contains(second.Docker("info", "--format", "{{.Swarm.RemoteManagers}}"), third.NodeID)
	})
	r.destroy(third)
	var recovery doctor.Finding
	p.await("too few managers are left", func(findings []doctor.Finding) bool {
		recovery = findings[0]
		return strings.Contains(recovery.Detail, "Too few of these are left")
	})
	if !strings.Contains(recovery.Detail, third.Addr.String()+" is gone") || len(p.findings()) != 1 {
		t.Errorf("want one error that names the manager that is gone: %+v", p.findings())
	}
	// The command is only in the text, since a person must first look for a leader elsewhere.
	recovery.Fix = regexp.MustCompile("[^`]*--force-new-cluster[^`]*").FindString(recovery.Detail)
	p.paste(recovery)
	p.awaitNo("quorum", "")
}
