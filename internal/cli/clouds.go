package cli

import (
	"context"

	"github.com/nodekeeper/nodekeeper/internal/cli/config"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/providers/aws"
	"github.com/nodekeeper/nodekeeper/providers/azure"
	"github.com/nodekeeper/nodekeeper/providers/command"
)

// registry lists every cloud, in the order in which they are reported.
var registry = []struct {
	name  string
	isSet func(*config.Settings) bool
	open  func(ctx context.Context, settings *config.Settings, onRequest func(result string)) (cloud.Provider, error)
}{
	{azure.Name, func(s *config.Settings) bool { return s.Azure.Set() }, openAzure},
	{aws.Name, func(s *config.Settings) bool { return s.AWS.Set() }, openAWS},
	{command.Name, func(s *config.Settings) bool { return s.Command.Set() }, openCommand},
}

func (s *session) openClouds(ctx context.Context) error {
	for _, known := range registry {
		if !known.isSet(s.settings) {
			continue
		}
		provider, err := known.open(ctx, s.settings, func(result string) { s.onRequest(known.name, result) })
		if err != nil {
			return err
		}
		s.clouds = append(s.clouds, provider)
	}
	return nil
}

func openAzure(_ context.Context, settings *config.Settings, onRequest func(string)) (cloud.Provider, error) {
	set := &settings.Azure
	return azure.Open(azure.Options{
		Subscription: set.Subscription, ResourceGroup: set.ResourceGroup, ScaleSets: set.ScaleSets, Cloud: set.Cloud, Endpoint: set.Endpoint, OnRequest: onRequest,
	})
}

func openAWS(ctx context.Context, settings *config.Settings, onRequest func(string)) (cloud.Provider, error) {
	set := &settings.AWS
	return aws.Open(ctx, aws.Options{Region: set.Region, Groups: set.Groups, Tags: set.Tags, LifecycleHook: set.LifecycleHook, OnRequest: onRequest})
}

func openCommand(_ context.Context, settings *config.Settings, onRequest func(string)) (cloud.Provider, error) {
	set := &settings.Command
	return command.New(command.Options{List: set.List, Delete: set.Delete, Resize: set.Resize, Timeout: set.Timeout, OnRequest: onRequest}), nil
}
