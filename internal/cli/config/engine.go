package config

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

const (
	keyHost    = "docker.host"
	keyContext = "docker.context"
)

// chooseEngine keeps one of docker.host and docker.context: that of the higher layer, as for a single setting.
// DOCKER_HOST beats DOCKER_CONTEXT, as it does for the docker command.
func (s *Settings) chooseEngine() error {
	if s.DockerHost == "" || s.DockerContext == "" {
		return nil
	}
	host, context := s.originOf(keyHost), s.originOf(keyContext)
	loser := context
	switch hostRank, contextRank := rankOf(host.Source), rankOf(context.Source); {
	case hostRank == contextRank:
		return fmt.Errorf("%s (%s) and %s (%s) both name an engine; keep one", keyHost, host.Source, keyContext, context.Source)
	case hostRank > contextRank:
		s.DockerContext = ""
	default:
		s.DockerHost, loser = "", host
	}
	*loser = Origin{Key: loser.Key, Source: "default"}
	return nil
}

// resolveDefaultContext names the host that the context "default" stands for while DOCKER_HOST is set, so that printed commands reach it too.
func (s *Settings) resolveDefaultContext() {
	if host := os.Getenv("DOCKER_HOST"); s.DockerContext == "default" && host != "" {
		s.DockerHost, s.DockerContext = host, ""
		*s.originOf(keyHost) = Origin{Key: keyHost, Value: host, Source: "DOCKER_HOST"}
	}
}

func (s *Settings) originOf(key string) *Origin {
	return &s.Origins[slices.IndexFunc(s.Origins, func(origin Origin) bool { return origin.Key == key })]
}

func rankOf(source string) int {
	const dockerContext, dockerHost, file, variable, flag = 0, 1, 2, 3, 4
	switch {
	case source == "--host", source == "--context":
		return flag
	case strings.HasPrefix(source, envPrefix+"DOCKER_"):
		return variable
	case source == "DOCKER_HOST":
		return dockerHost
	case source == "DOCKER_CONTEXT":
		return dockerContext
	default:
		return file
	}
}
