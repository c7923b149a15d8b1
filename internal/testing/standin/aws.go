package standin

import (
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/providers/aws"
)

const (
	ec2Version       = "2016-11-15"
	mostFilterValues = 200
)

type queryAPI struct {
	*Server
	world *sim.World
	api   aws.API
}

// AWS serves the world as Auto Scaling, EC2 and STS. A request's line in the log is its action.
func AWS(tb testing.TB, world *sim.World) *Server {
	tb.Helper()
	link := world.Connect(world.Control)
	q := queryAPI{&Server{Link: link}, world, link.AWS()}
	server := httptest.NewServer(q)
	tb.Cleanup(server.Close)
	q.URL, q.Env = server.URL, AWSEnv(server.URL)
	return q.Server
}

// AWSEnv keeps the SDK on one endpoint, and away from the metadata address and the user's own profiles.
func AWSEnv(endpoint string) []string {
	return []string{
		"AWS_ENDPOINT_URL=" + endpoint, "AWS_REGION=" + sim.Region, "AWS_EC2_METADATA_DISABLED=true", "NODEKEEPER_AZURE_METADATA_ENDPOINT=" + endpoint,
		"AWS_ACCESS_KEY_ID=stand-in", "AWS_SECRET_ACCESS_KEY=stand-in", "AWS_PROFILE=",
		"AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
	}
}

// AWSError answers as AWS does when it refuses a request.
func AWSError(status int, code, message string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		refusal := object{"Error": object{"Code": code, "Message": message}}
		w.WriteHeader(status)
		if r.Form.Get("Version") == ec2Version {
			writeXML(w, object{"Response": object{"Errors": refusal}}, "")
		} else {
			writeXML(w, object{"ErrorResponse": refusal}, "")
		}
	}
}

func (q queryAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Date", q.world.Now().UTC().Format(http.TimeFormat))
	err := r.ParseForm()
	action := r.Form.Get("Action")
	if err != nil || q.intercepted(action, w, r) {
		return
	}
	result, err := q.answer(r, action)
	switch refusal, refused := errors.AsType[*cloud.Error](err); {
	case refused:
		AWSError(refusal.Status, refusal.Code, refusal.Message)(w, r)
	case err != nil:
		AWSError(http.StatusInternalServerError, "InternalFailure", err.Error())(w, r)
	case r.Form.Get("Version") == ec2Version:
		writeXML(w, object{action + "Response": result}, "item")
	default:
		writeXML(w, object{action + "Response": object{action + "Result": result}}, "member")
	}
}

func (q queryAPI) answer(r *http.Request, action string) (object, error) {
	ctx, form := r.Context(), r.Form
	group, hook, instance := form.Get("AutoScalingGroupName"), form.Get("LifecycleHookName"), form.Get("InstanceId")
	switch action {
	case "GetCallerIdentity":
		account, err := q.api.Account(ctx)
		return object{"Account": account}, err
	case "DescribeAutoScalingGroups":
		return awsPage(q, form, "AutoScalingGroups", 100, describeGroup, func() ([]aws.Group, error) {
			if names := numbered(form, "AutoScalingGroupNames.member"); len(names) > 0 {
				return q.api.GroupsNamed(ctx, names)
			}
			return q.api.GroupsTagged(ctx, tagFilters(form))
		})
	case "DescribeWarmPool":
		return awsPage(q, form, "Instances", 50, describeMember, func() ([]aws.Member, error) { return q.api.WarmPool(ctx, group) })
	case "DescribeScalingActivities":
		return awsPage(q, form, "Activities", 100, describeActivity, func() (all []aws.Activity, err error) {
			err = q.api.Activities(ctx, group, func(a aws.Activity) bool { all = append(all, a); return true })
			return all, err
		})
	case "DescribeLifecycleHooks":
		hooks, err := q.api.TerminationHooks(ctx, group)
		return object{"LifecycleHooks": each(slices.Sorted(maps.Keys(hooks)), func(name string) object {
			return object{"LifecycleHookName": name, "LifecycleTransition": "autoscaling:EC2_INSTANCE_TERMINATING", "HeartbeatTimeout": int(hooks[name].Seconds())}
		})}, err
	case "DescribeSubnets":
		subnets, err := q.api.Subnets(ctx, numbered(form, "Filter.1.Value"))
		return object{"subnetSet": each(subnets, describeSubnet)}, err
	case "DescribeInstances":
		return awsPage(q, form, "reservationSet", 1000, describeReservation, func() ([]aws.Instance, error) { return q.instances(r) })
	case "DescribeNetworkInterfaces":
		return awsPage(q, form, "networkInterfaceSet", 1000, describeNetworkInterface, func() ([]aws.Interface, error) { return q.interfaces(r) })
	case "DescribeSpotInstanceRequests":
		statuses, err := q.api.SpotStatuses(ctx, numbered(form, "Filter.1.Value"))
		return object{"spotInstanceRequestSet": each(slices.Sorted(maps.Keys(statuses)), func(id string) object {
			return object{"instanceId": id, "status": object{"code": statuses[id]}}
		})}, err
	case "CompleteLifecycleAction":
		return object{}, errors.Join(expect(form, "LifecycleActionResult", "CONTINUE"), q.api.CompleteHook(ctx, group, hook, instance))
	case "RecordLifecycleActionHeartbeat":
		return object{}, q.api.ExtendHook(ctx, group, hook, instance)
	case "DescribePolicies":
		scalers, err := q.api.Scalers(ctx, group)
		return object{"ScalingPolicies": each(scalers, func(words string) object {
			return object{"PolicyName": words[strings.LastIndex(words, " ")+1:], "Enabled": true}
		})}, err
	case "DescribeScheduledActions":
		return object{"ScheduledUpdateGroupActions": []object{}}, nil
	case "SetDesiredCapacity":
		size, _ := strconv.Atoi(form.Get("DesiredCapacity")) // the world refuses zero
		return object{}, q.api.SetDesired(ctx, group, size)
	case "SetInstanceHealth":
		return object{}, errors.Join(expect(form, "HealthStatus", "Unhealthy"), q.api.MarkUnhealthy(ctx, instance))
	case "TerminateInstanceInAutoScalingGroup":
		return object{}, errors.Join(expect(form, "ShouldDecrementDesiredCapacity", "true"), q.api.TerminateAndShrink(ctx, instance))
	default:
		return nil, sim.Refusal(http.StatusBadRequest, "InvalidAction")
	}
}

func expect(form url.Values, key, value string) error {
	if form.Get(key) != value {
		return sim.Refusal(http.StatusBadRequest, "Unexpected"+key)
	}
	return nil
}

func (q queryAPI) instances(r *http.Request) ([]aws.Instance, error) {
	switch values := numbered(r.Form, "Filter.1.Value"); {
	case r.Form.Has("InstanceId.1"):
		return q.api.InstancesOfZone(r.Context(), numbered(r.Form, "InstanceId"))
	case len(values) > mostFilterValues:
		return nil, sim.Refusal(http.StatusBadRequest, "FilterLimitExceeded")
	case r.Form.Get("Filter.1.Name") == "vpc-id":
		return q.api.InstancesInVPC(r.Context(), values[0])
	default:
		return q.api.InstancesByID(r.Context(), values)
	}
}

func (q queryAPI) interfaces(r *http.Request) ([]aws.Interface, error) {
	var addresses []netip.Addr
	for _, value := range numbered(r.Form, "Filter.1.Value") {
		addresses = append(addresses, netip.MustParseAddr(value))
	}
	if len(addresses) >= mostFilterValues {
		return nil, sim.Refusal(http.StatusBadRequest, "FilterLimitExceeded")
	}
	if err := expect(r.Form, "IncludeManagedResources", "true"); err != nil {
		return nil, err
	}
	return q.api.Interfaces(r.Context(), r.Form.Get("Filter.2.Value.1"), addresses)
}

func describeNetworkInterface(nic aws.Interface) object {
	described := object{"privateIpAddress": nic.Addresses[0], "description": nic.Description}
	if nic.Instance != "" {
		described["attachment"] = object{"instanceId": nic.Instance, "deviceIndex": 0, "attachTime": nic.Created}
	}
	return described
}

func awsPage[Item any](q queryAPI, form url.Values, field string, size int, describe func(Item) object, list func() ([]Item, error)) (object, error) {
	items, next, err := page(q.Server, form.Get("NextToken"), size, list)
	body := object{field: each(items, describe)}
	if next != "" {
		body[map[bool]string{true: "nextToken", false: "NextToken"}[form.Get("Version") == ec2Version]] = next
	}
	return body, err
}

func numbered(form url.Values, prefix string) []string {
	var values []string
	for i := 1; form.Has(prefix + "." + strconv.Itoa(i)); i++ {
		values = append(values, form.Get(prefix+"."+strconv.Itoa(i)))
	}
	return values
}

func tagFilters(form url.Values) map[string]string {
	tags := map[string]string{}
	for i := 1; form.Has(fmt.Sprintf("Filters.member.%d.Name", i)); i++ {
		tags[strings.TrimPrefix(form.Get(fmt.Sprintf("Filters.member.%d.Name", i)), "tag:")] = form.Get(fmt.Sprintf("Filters.member.%d.Values.member.1", i))
	}
	return tags
}

func describeGroup(g aws.Group) object {
	described := object{
		"AutoScalingGroupName": g.Name, "DesiredCapacity": g.Desired, "MinSize": g.Minimum, "MaxSize": g.Maximum, "Instances": each(g.Members, describeMember),
		"AutoScalingGroupARN": fmt.Sprintf("arn:aws:autoscaling:%s:%s:autoScalingGroup:0:autoScalingGroupName/%s", sim.Region, g.Account, g.Name),
		"VPCZoneIdentifier":   strings.Join(g.Subnets, ","),
		"Tags":                each(slices.Sorted(maps.Keys(g.Tags)), func(key string) object { return object{"Key": key, "Value": g.Tags[key]} }),
	}
	if g.HasWarmPool {
		described["WarmPoolConfiguration"] = object{"PoolState": "Stopped"}
	}
	return described
}

func describeMember(m aws.Member) object {
	return object{"InstanceId": m.ID, "LifecycleState": m.Lifecycle, "AvailabilityZone": m.Zone, "WeightedCapacity": max(m.Weight, 1), "ProtectedFromScaleIn": m.Protected}
}

func describeActivity(a aws.Activity) object {
	described := object{"Description": a.Description, "Cause": a.Cause, "StartTime": a.Started, "StatusCode": "Successful"}
	if a.Failure != "" {
		described["StatusCode"], described["StatusMessage"] = "Failed", a.Failure
	}
	return described
}

func describeSubnet(s aws.Subnet) object {
	return object{"subnetId": s.ID, "vpcId": s.VPC, "ownerId": s.Owner, "cidrBlock": s.Ranges[0]}
}

func describeReservation(i aws.Instance) object {
	described := object{"instanceId": i.ID, "instanceState": object{"name": i.State}, "privateDnsName": i.DNSName, "launchTime": i.Launched}
	described["placement"], described["instanceType"] = object{"availabilityZone": i.Zone}, i.Type
	if i.Spot {
		described["instanceLifecycle"] = "spot"
	}
	if len(i.Addresses) > 0 {
		described["subnetId"] = i.Subnet
		described["privateIpAddress"] = i.Addresses[0]
		described["networkInterfaceSet"] = []object{{"attachment": object{"deviceIndex": 0, "attachTime": i.Created}}}
	}
	return object{"instancesSet": []object{described}}
}

func writeXML(w io.Writer, value any, item string) {
	switch value := value.(type) {
	case object:
		for name, child := range value {
			fmt.Fprintf(w, "<%s>", name)
			writeXML(w, child, item)
			fmt.Fprintf(w, "</%s>", name)
		}
	case []object:
		for _, child := range value {
			writeXML(w, object{item: child}, item)
		}
	case time.Time:
		fmt.Fprint(w, value.UTC().Format("2006-01-02T15:04:05.000Z"))
	default:
		_ = xml.EscapeText(w, fmt.Append(nil, value)) // a client that has hung up needs no answer
	}
}
