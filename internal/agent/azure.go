package agent

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"time"
)

const (
	azureMetadataEndpoint = "http://169.254.169.254"
	instancePath          = "/metadata/instance?api-version=2021-10-01"
	eventsPath            = "/metadata/scheduledevents?api-version=2020-07-01"

	metadataTimeout = 5 * time.Second
	// firstEventsTimeout allows for the two minutes that Azure may take to turn Scheduled Events on.
	firstEventsTimeout = 150 * time.Second
	mostMetadataBytes  = 1 << 20
)

// AzureMetadata is the metadata service of the VM that this process runs on.
type AzureMetadata struct {
	ID, Name                              string
	Subscription, ResourceGroup, ScaleSet string
	Environment                           string // such as AzurePublicCloud
	Address                               netip.Addr

	endpoint string
	client   *http.Client
	eventsOn bool // the last poll was answered
}

// ReadAzureMetadata asks the service which VM this is. An empty endpoint means Azure's own.
func ReadAzureMetadata(ctx context.Context, endpoint string) (*AzureMetadata, error) {
	m := &AzureMetadata{
		endpoint: strings.TrimSuffix(cmp.Or(endpoint, azureMetadataEndpoint), "/"),
		// A transport of its own, since a proxy would answer for the proxy's VM.
		client: &http.Client{Transport: &http.Transport{}, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }},
	}
	var answer struct {
		Compute struct{ VMID, Name, SubscriptionID, ResourceGroupName, VMScaleSetName, AzEnvironment string }
		Network struct {
			Interface []struct {
				IPv4 struct {
					IPAddress []struct{ PrivateIPAddress netip.Addr }
				}
			}
		}
	}
	if err := m.get(ctx, instancePath, metadataTimeout, &answer); err != nil {
		return nil, err
	}
	vm, interfaces := &answer.Compute, answer.Network.Interface
	m.ID, m.Name, m.Subscription, m.ResourceGroup, m.ScaleSet = strings.ToLower(vm.VMID), vm.Name, vm.SubscriptionID, vm.ResourceGroupName, vm.VMScaleSetName
	m.Environment = vm.AzEnvironment
	if len(interfaces) > 0 && len(interfaces[0].IPv4.IPAddress) > 0 {
		m.Address = interfaces[0].IPv4.IPAddress[0].PrivateIPAddress
	}
	if m.ID == "" || m.Name == "" || !m.Address.IsValid() {
		return nil, errors.New("the metadata service of Azure gave no VM id, name or private address")
	}
	return m, nil
}

// Events lists the scheduled events. Only one goroutine may call it.
func (m *AzureMetadata) Events(ctx context.Context) ([]Event, error) {
	var answer struct {
		Events []struct {
			EventID, EventType, EventStatus, EventSource, NotBefore string
			Resources                                               []string
		}
	}
	timeout := firstEventsTimeout
	if m.eventsOn {
		timeout = metadataTimeout
	}
	err := m.get(ctx, eventsPath, timeout, &answer)
	if m.eventsOn = err == nil; err != nil {
		return nil, err
	}
	events := make([]Event, len(answer.Events))
	for i, e := range answer.Events {
		notBefore, _ := http.ParseTime(e.NotBefore) // it is empty once the event has started
		events[i] = Event{ID: e.EventID, Type: e.EventType, VMs: e.Resources, ByUser: e.EventSource == "User", Started: e.EventStatus == "Started", NotBefore: notBefore}
	}
	return events, nil
}

// Approve lets an event start now.
func (m *AzureMetadata) Approve(ctx context.Context, id string) error {
	body, err := json.Marshal(map[string][]map[string]string{"StartRequests": {{"EventId": id}}})
	if err == nil {
		_, err = m.call(ctx, http.MethodPost, eventsPath, metadataTimeout, body)
	}
	return err
}

func (m *AzureMetadata) get(ctx context.Context, path string, timeout time.Duration, answer any) error {
	body, err := m.call(ctx, http.MethodGet, path, timeout, nil)
	if err == nil {
		err = json.Unmarshal(body, answer)
	}
	if err != nil {
		return fmt.Errorf("ask Azure's metadata service: %w", err)
	}
	return nil
}

func (m *AzureMetadata) call(ctx context.Context, method, path string, timeout time.Duration, body []byte) ([]byte, error) {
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
