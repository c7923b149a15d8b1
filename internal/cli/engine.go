package cli

import (
	"os"
	"slices"
	"strings"

	"github.com/nodekeeper/nodekeeper/internal/text"
	"github.com/nodekeeper/nodekeeper/swarm"
)

const (
	flagContext     = "context"
	envDockerConfig = "DOCKER_CONFIG"
)

// openEngine connects to the engine that the settings name. Only the plugin falls back on docker's current context:
// `docker context use` must not point somebody's cron job at another swarm.
func (s *session) openEngine() (err error) {
	if s.settings.DockerHost+s.settings.DockerContext == "" && isPlugin(s.command.Context()) {
		current, err := swarm.CurrentContext()
		if err != nil {
			return err
		}
		// As a flag it goes into printed commands, which then reach this swarm after another `docker context use` too.
		if err := s.command.Flags().Set(flagContext, current); err != nil {
			return err
		}
		s.settings.DockerContext = current
	}
	if s.settings.DockerContext != "" {
		s.swarm, err = swarm.NewFromContext(s.settings.DockerContext)
	} else {
		s.swarm, err = swarm.New(s.settings.DockerHost)
	}
	if err != nil {
		return err
	}
	if warning := s.swarm.TLSWarning(); warning != "" {
		s.warn(warning)
	}
	return nil
}

// dockerFlags are those with which the docker command reaches the engine that this run reads.
func (s *session) dockerFlags() []string {
	switch host, name := s.settings.DockerHost, s.settings.DockerContext; {
	case host != "":
		return []string{"-H", host}
	case s.contextFolder() != "":
		return []string{"--config", s.contextFolder(), "--context", name}
	case name != "":
		return []string{"--context", name}
	}
	if current, _ := swarm.CurrentContext(); current != swarm.DefaultContext { // one that cannot be read may be any
		return []string{"--context", swarm.DefaultContext}
	}
	return nil
}

// contextFolder gives the folder that this run's context was read from, if that is not the usual one.
func (s *session) contextFolder() string {
	if name := s.settings.DockerContext; name == "" || name == swarm.DefaultContext {
		return ""
	}
	return os.Getenv(envDockerConfig)
}

// aimDockerCommands adds dockerFlags to the commands that a message quotes for a manager.
// Those for the node's own machine, such as `docker swarm leave`, stay as they are.
func (s *session) aimDockerCommands() *strings.Replacer {
	docker := text.ShellCommand(slices.Concat([]string{"docker"}, s.dockerFlags())...)
	var pairs []string
	for _, command := range []string{"node promote", "node demote", "node update", "node rm", "config rm", "swarm join-token"} {
		pairs = append(pairs, "`docker "+command, "`"+docker+" "+command)
	}
	return strings.NewReplacer(pairs...)
}
