package cli

import (
	"context"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cli/config"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	awsrules "github.com/nodekeeper/nodekeeper/internal/cloud/aws"
	azurerules "github.com/nodekeeper/nodekeeper/internal/cloud/azure"
	"github.com/nodekeeper/nodekeeper/providers/aws"
	"github.com/nodekeeper/nodekeeper/providers/azure"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

// prober is a provider that `config check --live` can try.
type prober interface {
	reconcile.GroupProvider
	Probe(ctx context.Context) []fleet.Probe
}

// opener makes the provider of one cloud of the registry from the settings.
type opener struct {
	isSet func(*config.Settings) bool
	open  func(ctx context.Context, settings *config.Settings, onRequest func(result string)) (prober, error)
	// record and replay give the cloud's rules with a tape between them and the cloud.
	record    func(live prober, tape *cloud.Tape, claims []string) reconcile.Provider
	replay    func(tape *cloud.Tape, claims []string) (reconcile.Provider, error)
	inventory func(ctx context.Context, live prober) (*cloud.Inventory, error)
}

var openers = map[string]opener{
	cloud.Azure: {func(s *config.Settings) bool { return s.Azure.Set() }, openAzure, recordAzure, replayAzure, inventoryOfAzure},
	cloud.AWS:   {func(s *config.Settings) bool { return s.AWS.Set() }, openAWS, recordAWS, replayAWS, inventoryOfAWS},
}

func (s *session) openClouds(ctx context.Context) error {
	for _, known := range cloud.Registry {
		if !openers[known.Name].isSet(s.settings) {
			continue
		}
		provider, err := openers[known.Name].open(ctx, s.settings, func(result string) { s.onRequest(known.Name, result) })
		if err != nil {
			return err
		}
		s.clouds = append(s.clouds, provider)
	}
	return nil
}

func openAzure(_ context.Context, settings *config.Settings, onRequest func(string)) (prober, error) {
	set := &settings.Azure
	return azure.New(azure.Options{
		Subscription: set.Subscription, ResourceGroup: set.ResourceGroup, ScaleSets: set.ScaleSets, Cloud: set.Cloud, Endpoint: set.Endpoint,
		Claims: settings.Claims, OnRequest: onRequest,
	})
}

func openAWS(ctx context.Context, settings *config.Settings, onRequest func(string)) (prober, error) {
	set := &settings.AWS
	return aws.New(ctx, aws.Options{
		Region: set.Region, Groups: set.Groups, Tags: set.Tags, LifecycleHook: set.LifecycleHook, Claims: settings.Claims, OnRequest: onRequest,
	})
}

func recordAzure(live prober, tape *cloud.Tape, claims []string) reconcile.Provider {
	return live.(*azure.Provider).Provider.Record(tape, claims) //nolint:staticcheck // the field is deprecated for other modules, which cannot use its type
}

func replayAzure(tape *cloud.Tape, claims []string) (reconcile.Provider, error) {
	return azurerules.Replay(tape, claims)
}

func recordAWS(live prober, tape *cloud.Tape, claims []string) reconcile.Provider {
	return live.(*aws.Provider).Provider.Record(tape, claims) //nolint:staticcheck // the field is deprecated for other modules, which cannot use its type
}

func replayAWS(tape *cloud.Tape, claims []string) (reconcile.Provider, error) {
	return awsrules.Replay(tape, claims)
}

func inventoryOfAzure(ctx context.Context, live prober) (*cloud.Inventory, error) {
	return live.(*azure.Provider).Provider.Inventory(ctx) //nolint:staticcheck // the field is deprecated for other modules, which cannot use its type
}

func inventoryOfAWS(ctx context.Context, live prober) (*cloud.Inventory, error) {
	return live.(*aws.Provider).Provider.Inventory(ctx) //nolint:staticcheck // the field is deprecated for other modules, which cannot use its type
}
