// Package config reads nodekeeper's settings from flags, variables and a file, and refuses what it does not understand.
package config

import (
	"log/slog"
	"time"

	"github.com/nodekeeper/nodekeeper/policy"
)

// Settings are the settings in force.
type Settings struct {
	Policy        policy.Settings
	DockerHost    string
	DockerContext string // at most one of it and DockerHost is set
	Azure         Azure
	AWS           AWS
	Command       Command
	Service       Service
	Notify        Notify
	Join          Join
	Backup        Backup
	Recovery      Recovery
	LogLevel      slog.Level
	LogJSON       bool

	File    string   // the file that was read, if any
	Origins []Origin // of every key, in the order of the documentation
}

// DryRunSource says where service.dry_run was set.
func (s *Settings) DryRunSource() string { return s.originOf(keyDryRun).Source }

// Azure says which scale sets to read.
type Azure struct {
	Subscription, ResourceGroup string
	ScaleSets                   []string
	Cloud, Endpoint             string
	MetadataEndpoint            string
}

// Set reports whether Azure is to be read.
func (a *Azure) Set() bool { return a.ResourceGroup != "" || len(a.ScaleSets) > 0 }

// AWS says which Auto Scaling groups to read.
type AWS struct {
	Region        string
	Groups        []string
	Tags          map[string]string
	LifecycleHook string
}

// Set reports whether AWS is to be read.
func (a *AWS) Set() bool { return len(a.Groups) > 0 || len(a.Tags) > 0 }

// Service is how `run` works.
type Service struct {
	Listen                     string
	Resync, Audit, Lease, Poll time.Duration
	DryRun                     bool
}

// Notify is the webhook. Its URL is a secret.
type Notify struct {
	URL, URLFile string
	Slack        bool
}

// Origin is one key's value, and where that came from.
type Origin struct {
	Key    string `json:"key"`
	Value  string `json:"value"`
	Source string `json:"source"`

	items  []string
	chosen bool
}
