//go:build deploy

package deploy_test

import (
	"encoding/xml"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// The network namespace is the tests' own, so the port is free.
const motoAddress = "127.0.0.1:5000"

type moto struct{ t *testing.T }

func startMoto(t *testing.T) moto {
	t.Helper()
	host, port, _ := strings.Cut(motoAddress, ":")
	server := command(t, cached(t, "conda/bin/moto_server"), "--host", host, "--port", port)
	must(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() }) // The test's context has killed it by then.
	eventually(t, "moto listens", func() bool {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", motoAddress)
		return err == nil && conn.Close() == nil
	})
	return moto{t}
}

// call makes one request in AWS's query protocol, and decodes the reply.
func (m moto) call(service, action string, reply any, pairs ...string) {
	m.t.Helper()
	form := url.Values{"Action": {action}}
	for pair := range slices.Chunk(pairs, 2) {
		form.Set(pair[0], pair[1])
	}
	request, err := http.NewRequestWithContext(m.t.Context(), http.MethodPost, "http://"+motoAddress, strings.NewReader(form.Encode()))
	must(m.t, err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	// moto takes the service and the region from the signature's scope, and checks nothing else in it.
	request.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential=test/20260101/eu-west-1/"+service+"/aws4_request, SignedHeaders=host, Signature=0")
	response, err := http.DefaultClient.Do(request)
	must(m.t, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		m.t.Fatalf("%s: %s", action, response.Status)
	}
	must(m.t, xml.NewDecoder(response.Body).Decode(reply))
}

func (m moto) createGroupAndRole(group, role string) {
	m.t.Helper()
	var ignored struct{}
	m.call("autoscaling", "CreateLaunchConfiguration", &ignored, "LaunchConfigurationName", "worker", "ImageId", "ami-12c6146b", "InstanceType", "t3.small")
	m.call("autoscaling", "CreateAutoScalingGroup", &ignored, "AutoScalingGroupName", group, "LaunchConfigurationName", "worker",
		"MinSize", "0", "MaxSize", "1", "AvailabilityZones.member.1", "eu-west-1a")
	m.call("iam", "CreateRole", &ignored, "RoleName", role, "AssumeRolePolicyDocument", "{}")
}

func (m moto) policyOf(role string) iamPolicy {
	m.t.Helper()
	var attached struct {
		ARN string `xml:"ListAttachedRolePoliciesResult>AttachedPolicies>member>PolicyArn"`
	}
	m.call("iam", "ListAttachedRolePolicies", &attached, "RoleName", role)
	var policy struct {
		Version string `xml:"GetPolicyResult>Policy>DefaultVersionId"`
	}
	m.call("iam", "GetPolicy", &policy, "PolicyArn", attached.ARN)
	var version struct {
		Document string `xml:"GetPolicyVersionResult>PolicyVersion>Document"`
	}
	m.call("iam", "GetPolicyVersion", &version, "PolicyArn", attached.ARN, "VersionId", policy.Version)
	document, err := url.PathUnescape(version.Document)
	must(m.t, err)
	return decodeJSON[iamPolicy](m.t, document)
}

type lifecycleHook struct{ LifecycleHookName, LifecycleTransition, DefaultResult string }

func (m moto) hooksOf(group string) []lifecycleHook {
	m.t.Helper()
	var reply struct {
		Hooks []lifecycleHook `xml:"DescribeLifecycleHooksResult>LifecycleHooks>member"`
	}
	m.call("autoscaling", "DescribeLifecycleHooks", &reply, "AutoScalingGroupName", group)
	return reply.Hooks
}

// serveBucketTags answers S3 Control's one read. The SDK puts the account before that endpoint's host, so only a proxy can take it.
func serveBucketTags(t *testing.T) (env []string) {
	t.Helper()
	routes := http.NewServeMux()
	routes.HandleFunc("GET /v20180820/tags/", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "<ListTagsForResourceResult><Tags/></ListTagsForResourceResult>")
	})
	proxy := httptest.NewServer(routes)
	t.Cleanup(proxy.Close)
	return []string{"AWS_ENDPOINT_URL_S3_CONTROL=http://s3-control.test", "HTTP_PROXY=" + proxy.URL}
}

func TestAWSModuleAppliesAgainstMoto(t *testing.T) {
	cloud, bucketTags := startMoto(t), serveBucketTags(t)
	cloud.createGroupAndRole("workers", "manager")
	w := newWorkspace(t, "aws")
	must(t, os.RemoveAll(filepath.Join(w.dir, "tests")))
	// moto has no Systems Manager associations, so there is no manager_tag.
	writeFile(t, filepath.Join(w.dir, "terraform.tfvars.json"), encodeJSON(t, map[string]any{
		"group_names": []string{"workers"}, "manager_role_names": []string{"manager"}, "manager_tag": nil,
		"package_url": packageURLs["aws"], "package_sha256": packageSum,
	}))
	apply := func(switches []string) {
		args := []string{"apply", "-auto-approve"}
		for _, name := range switches {
			args = append(args, "-var", name+"=true")
		}
		cmd := w.tofu(t, args...)
		cmd.Env = append(cmd.Env, "AWS_ENDPOINT_URL=http://"+motoAddress, "AWS_REGION=eu-west-1", "AWS_ACCESS_KEY_ID=test", "AWS_SECRET_ACCESS_KEY=test")
		cmd.Env = append(cmd.Env, bucketTags...)
		output(t, cmd)
		granted := slices.Sorted(slices.Values(cloud.policyOf("manager").actions()))
		if diff := cmp.Diff(actionsNeeded(t, "aws", switches), granted); diff != "" {
			t.Errorf("the role's policy with %v (-want +got):\n%s", switches, diff)
		}
	}

	apply([]string{"backup", "drain", "agent", "repair", "cascade"})
	wantHooks := []lifecycleHook{{"nodekeeper", "autoscaling:EC2_INSTANCE_TERMINATING", "CONTINUE"}}
	if diff := cmp.Diff(wantHooks, cloud.hooksOf("workers")); diff != "" {
		t.Errorf("hooks (-want +got):\n%s", diff)
	}
	wantScope := []string{"arn:aws:autoscaling:eu-west-1:123456789012:autoScalingGroup:*:autoScalingGroupName/workers"}
	if diff := cmp.Diff(wantScope, cloud.policyOf("manager").Statement[1].Resource); diff != "" {
		t.Errorf("scope of the writes (-want +got):\n%s", diff)
	}

	apply(nil)
	if hooks := cloud.hooksOf("workers"); len(hooks) > 0 {
		t.Errorf("with drain off again, the group still has %v", hooks)
	}
}
