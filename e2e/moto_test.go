//go:build e2e

package e2e

import (
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/internal/testing/standin"
	"github.com/nodekeeper/nodekeeper/policy"
	"github.com/nodekeeper/nodekeeper/providers/aws"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

type moto struct {
	t   *testing.T
	url string
}

func startMoto(t *testing.T) moto {
	t.Helper()
	program, err := exec.LookPath(filepath.Join(os.Getenv("NK_TOOLS"), "conda", "bin", "moto_server"))
	if err != nil {
		if program, err = exec.LookPath("moto_server"); err != nil {
			t.Fatal("this test needs moto_server on the PATH; .ci/install-deploy-tools also installs it")
		}
	}
	probe, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	_, port, _ := net.SplitHostPort(probe.Addr().String())
	probe.Close()
	m := moto{t, "http://127.0.0.1:" + port}
	server := exec.CommandContext(t.Context(), program, "-H", "127.0.0.1", "-p", port)
	// To Go's SDK an empty AWS_PROFILE means none; moto's Python one fails to find a profile of that name.
	server.Env = slices.DeleteFunc(standin.AWSEnv(m.url), func(entry string) bool { return entry == "AWS_PROFILE=" })
	server.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Wait() })
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(200 * time.Millisecond) {
		if connection, err := new(net.Dialer).DialContext(t.Context(), "tcp", "127.0.0.1:"+port); err == nil {
			connection.Close()
			return m
		}
	}
	t.Fatal("moto did not start")
	return m
}

// call makes one request of the query API, and gives the text of the first element of that name.
func (m moto) call(service, query, element string) string {
	m.t.Helper()
	version := map[string]string{"ec2": "2016-11-15", "autoscaling": "2011-01-01"}[service]
	request, _ := http.NewRequestWithContext(m.t.Context(), http.MethodPost, m.url, strings.NewReader(query+"&Version="+version))
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential=stand-in/20260101/"+sim.Region+"/"+service+"/aws4_request, SignedHeaders=host, Signature=0")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		m.t.Fatal(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	found := regexp.MustCompile("<" + element + ">([^<]*)").FindSubmatch(body)
	if response.StatusCode != http.StatusOK || found == nil {
		m.t.Fatalf("%s: HTTP %d: %s", query, response.StatusCode, body)
	}
	return string(found[1])
}

// Nobody here wrote moto, so it checks the wire format against another reading of AWS's.
func TestAgainstMoto(t *testing.T) {
	m := startMoto(t)
	(&standin.Server{Env: standin.AWSEnv(m.url)}).Setenv(t)
	image := m.call("ec2", "Action=DescribeImages", "imageId")
	vpc := m.call("ec2", "Action=CreateVpc&CidrBlock=10.0.0.0/16", "vpcId")
	subnet := m.call("ec2", "Action=CreateSubnet&CidrBlock=10.0.1.0/24&VpcId="+vpc, "subnetId")
	m.call("autoscaling", "Action=CreateLaunchConfiguration&LaunchConfigurationName=c&InstanceType=t3.micro&ImageId="+image, "RequestId")
	m.call("autoscaling", "Action=CreateAutoScalingGroup&AutoScalingGroupName=workers&LaunchConfigurationName=c&MinSize=0&MaxSize=9&DesiredCapacity=0"+
		"&Tags.member.1.Key=Swarm&Tags.member.1.Value=prod&VPCZoneIdentifier="+subnet, "RequestId")
	world := sim.New()
	var nodes []*sim.Node
	for _, text := range []string{"10.0.1.10", "10.0.1.11", "10.0.1.12", "10.0.1.13"} {
		id := m.call("ec2", "Action=RunInstances&MinCount=1&MaxCount=1&ImageId="+image+"&SubnetId="+subnet+"&PrivateIpAddress="+text, "instanceId")
		m.call("autoscaling", "Action=AttachInstances&AutoScalingGroupName=workers&InstanceIds.member.1="+id, "RequestId")
		address := netip.MustParseAddr(text)
		nodes = append(nodes, world.Join(&sim.Machine{ID: id, Hostname: aws.HostnameOf(address), Addr: address}))
	}
	provider, err := aws.Open(t.Context(), aws.Options{Tags: map[string]string{"Swarm": "prod"}})
	if err != nil {
		t.Fatal(err)
	}
	settings := policy.Defaults()
	// moto records no cause, so the more cautious of these two applies.
	settings.Rules[policy.ScaledIn], settings.Rules[policy.Replaced] = policy.Rule{Action: policy.Remove}, policy.Rule{Action: policy.Remove}
	keeper := reconcile.New(reconcile.Config{Swarm: world.Connect(world.Control), Providers: []cloud.Provider{provider}, Settings: settings})
	pass := func() {
		if report, err := keeper.Pass(t.Context(), reconcile.Options{}); err != nil || len(report.Failures()) > 0 {
			t.Fatal(err, report.Failures())
		}
	}

	pass()
	for _, node := range nodes {
		if node.Labels[fleet.LabelInstance] != node.Machine.ID {
			t.Fatalf("%s was adopted as %v", node.Hostname, node.Labels)
		}
	}
	if err := provider.Delete(t.Context(), fleet.Instance{ID: nodes[0].Machine.ID}); err != nil {
		t.Fatal(err)
	}
	m.call("ec2", "Action=StopInstances&InstanceId.1="+nodes[1].Machine.ID, "instanceId")
	for _, node := range nodes[:3] {
		world.SetState(node, fleet.NodeDown)
	}
	pass()
	for i, node := range nodes {
		if node.Removed != (i == 0) {
			t.Errorf("node %d: removed is %v", i, node.Removed)
		}
	}
	if desired := m.call("autoscaling", "Action=DescribeAutoScalingGroups", "DesiredCapacity"); desired != "3" {
		t.Errorf("the group wants %s instances after the delete", desired)
	}
}
