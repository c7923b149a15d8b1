package azure

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/netip"
	"slices"
	"strings"
	"time"
)

const (
	metadataEndpoint = "http://169.254.169.254"
	instancePath     = "/metadata/instance?api-version=2021-10-01"
	eventsPath       = "/metadata/scheduledevents?api-version=2020-07-01"

	metadataTimeout = 5 * time.Second
	// firstEventsTimeout allows for the two minutes that Azure may take to turn Scheduled Events on.
	firstEventsTimeout = 150 * time.Second
	mostMetadataBytes  = 1 << 20
)

// nationalClouds turns the metadata service's azEnvironment, in lower case, into the Cloud of Options.
var nationalClouds = map[string]string{"azureusgovernmentcloud": "usgov", "azureusgovernment": "usgov", "azurechinacloud": "china"}

// Metadata is the metadata service of the VM that this process runs on.
type Metadata struct {
	ID, Name                              string
	Subscription, ResourceGroup, ScaleSet string
	NationalCloud                         string // usgov or china; "" elsewhere
	Address                               netip.Addr

	subnets        []netip.Prefix
	endpoint       string
	client         *http.Client
	eventsAnswered bool // at least once, so Azure has turned them on
}

// Event is one scheduled event. Every VM of a placement group sees the events of all of them.
type Event struct {
	ID, Type  string
	VMs       []string
	ByUser    bool
	Started   bool
	NotBefore time.Time // zero if Azure gave none
}

type instanceDocument struct {
	Compute struct{ VMID, Name, SubscriptionID, ResourceGroupName, VMScaleSetName, AzEnvironment string }
	Network struct {
		Interface []struct {
			IPv4 struct {
				IPAddress []struct{ PrivateIPAddress netip.Addr }
				Subnet    []struct{ Address, Prefix string }
			}
		}
	}
}

// ReadMetadata asks the service which VM this is. An empty endpoint means Azure's own.
func ReadMetadata(ctx context.Context, endpoint string) (*Metadata, error) {
	m := &Metadata{
		endpoint: strings.TrimSuffix(cmp.Or(endpoint, metadataEndpoint), "/"),
		// A transport of its own, since a proxy would answer for the proxy's VM.
		client: &http.Client{Transport: &http.Transport{}, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }},
	}
	var source netip.AddrPort
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) {
		source, _ = netip.ParseAddrPort(got.Conn.LocalAddr().String()) // the connection is TCP
	}})
	var answer instanceDocument
	if err := m.get(ctx, instancePath, metadataTimeout, &answer); err != nil {
		return nil, err
	}
	vm := &answer.Compute
	m.ID = strings.ToLower(vm.VMID)
	m.Name = vm.Name
	m.Subscription = vm.SubscriptionID
	m.ResourceGroup = vm.ResourceGroupName
	m.ScaleSet = vm.VMScaleSetName
	m.NationalCloud = nationalClouds[strings.ToLower(vm.AzEnvironment)]
	m.Address = answer.primaryAddress(source.Addr())
	m.subnets = answer.subnets()
	if m.ID == "" || m.Name == "" || !m.Address.IsValid() {
		return nil, errors.New("the metadata service of Azure gave no VM id, name or private address")
	}
	return m, nil
}

// primaryAddress goes by the address that the request came from. Azure lists interfaces in no fixed order,
// and marks none as primary, but it answers only the primary address of the primary one.
func (d *instanceDocument) primaryAddress(source netip.Addr) netip.Addr {
	var listed []netip.Addr
	for _, card := range d.Network.Interface {
		for _, address := range card.IPv4.IPAddress {
			listed = append(listed, address.PrivateIPAddress)
		}
	}
	if slices.Contains(listed, source) {
		return source
	}
	// The request went through a relay, as azure.metadata_endpoint allows.
	return cmp.Or(listed...)
}

func (d *instanceDocument) subnets() []netip.Prefix {
	var subnets []netip.Prefix
	for _, card := range d.Network.Interface {
		for _, listed := range card.IPv4.Subnet {
			if subnet, err := netip.ParsePrefix(listed.Address + "/" + listed.Prefix); err == nil {
				subnets = append(subnets, subnet)
			}
		}
	}
	return subnets
}

// Networks gives the VM's subnets. Azure does not tell a VM the ranges of its whole virtual network.
func (m *Metadata) Networks(context.Context) ([]netip.Prefix, error) { return m.subnets, nil }

// Events lists the scheduled events. Only one goroutine may call it.
func (m *Metadata) Events(ctx context.Context) ([]Event, error) {
	var answer struct {
		Events []struct {
			EventID, EventType, EventStatus, EventSource, NotBefore string
			Resources                                               []string
		}
	}
	// Only the first poll may be slow. A long wait for a later one that is lost would outlast an eviction's notice.
	timeout := firstEventsTimeout
	if m.eventsAnswered {
		timeout = metadataTimeout
	}
	if err := m.get(ctx, eventsPath, timeout, &answer); err != nil {
		return nil, err
	}
	m.eventsAnswered = true
	events := make([]Event, len(answer.Events))
	for i, e := range answer.Events {
		notBefore, _ := http.ParseTime(e.NotBefore) // it is empty once the event has started
		events[i] = Event{ID: e.EventID, Type: e.EventType, VMs: e.Resources, ByUser: e.EventSource == "User", Started: e.EventStatus == "Started", NotBefore: notBefore}
	}
	return events, nil
}

// Approve lets an event start now.
func (m *Metadata) Approve(ctx context.Context, id string) error {
	body, err := json.Marshal(map[string][]map[string]string{"StartRequests": {{"EventId": id}}})
	if err == nil {
		_, err = m.call(ctx, http.MethodPost, eventsPath, metadataTimeout, body)
	}
	return err
}

func (m *Metadata) get(ctx context.Context, path string, timeout time.Duration, answer any) error {
	body, err := m.call(ctx, http.MethodGet, path, timeout, nil)
	if err == nil {
		err = json.Unmarshal(body, answer)
	}
	if err != nil {
		return fmt.Errorf("ask Azure's metadata service: %w", err)
	}
	return nil
}

func (m *Metadata) call(ctx context.Context, method, path string, timeout time.Duration, body []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, m.endpoint+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Metadata", "true")
	response, err := m.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("it answered HTTP %d", response.StatusCode)
	}
	return io.ReadAll(io.LimitReader(response.Body, mostMetadataBytes))
}
