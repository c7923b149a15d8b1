package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	pluginsocket "github.com/docker/cli/cli-plugins/socket"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/nodekeeper/nodekeeper/internal/cli/report"
)

// pluginName is what follows `docker`. The docker command looks for a program named docker-nodekeeper.
const pluginName = "nodekeeper"

// asPlugin is the key under which a context says that the docker command started this process.
type asPlugin struct{}

func isPluginPath(program string) bool {
	return strings.TrimSuffix(filepath.Base(program), ".exe") == "docker-"+pluginName
}

func isPlugin(ctx context.Context) bool { return ctx.Value(asPlugin{}) != nil }

func pluginMetadataCommand() *cobra.Command {
	return &cobra.Command{
		Use: "docker-cli-plugin-metadata", Hidden: true, Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return json.NewEncoder(command.OutOrStdout()).Encode(map[string]string{
				"SchemaVersion": "0.1.0", "Vendor": "The nodekeeper authors", "Version": currentVersion(), "ShortDescription": "Find and remove dead swarm nodes",
			})
		},
	}
}

// runPlugin is run for docker's whole argument list, such as `--context prod nodekeeper plan`.
func runPlugin(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	own, err := fromDockerArgs(args)
	if err != nil {
		report.NewPrinter(stderr).Error(err.Error())
		return exitUsage
	}
	ctx, stop := context.WithCancel(context.WithValue(ctx, asPlugin{}, true))
	defer stop()
	pluginsocket.ConnectAndWait(stop) // off a terminal, this is how docker passes a signal on
	return run(ctx, own, stdin, stdout, stderr)
}

// fromDockerArgs turns docker's own flags, which come before the plugin's name, into nodekeeper's.
func fromDockerArgs(args []string) ([]string, error) {
	flags := pflag.NewFlagSet("docker", pflag.ContinueOnError)
	flags.SetInterspersed(false)
	flags.SetOutput(io.Discard)
	flags.StringP(flagContext, "c", "", "")
	flags.StringP("host", "H", "", "")
	folder := flags.String("config", "", "") // docker's folder, and not nodekeeper's settings file
	flags.BoolP("debug", "D", false, "")
	flags.StringP("log-level", "l", "", "")
	help := flags.BoolP("help", "h", false, "")
	// Any other flag, such as --tlsverify, may change how the engine is reached, so it must not be ignored.
	if err := flags.Parse(args); err != nil {
		return nil, fmt.Errorf("%w; of docker's own flags the plugin takes --context, -H and --config. For TLS, use a docker context or DOCKER_TLS_VERIFY", err)
	}
	if *folder != "" {
		if err := os.Setenv(envDockerConfig, *folder); err != nil {
			return nil, err
		}
	}
	own := flags.Args()
	// For `docker help nodekeeper`, and for completion, one word comes before the name.
	if at := slices.Index(own, pluginName); at == 0 || at == 1 {
		own = slices.Delete(own, at, at+1)
	}
	for _, name := range []string{flagContext, "host"} {
		if flag := flags.Lookup(name); flag.Changed {
			own = slices.Insert(own, 0, "--"+name+"="+flag.Value.String())
		}
	}
	if *help {
		own = append(own, "--help")
	}
	return own, nil
}

// program is how the user starts nodekeeper. The plugin may be the only copy, and on no PATH.
func (s *session) program() []string {
	if isPlugin(s.command.Context()) {
		return []string{"docker", pluginName}
	}
	return []string{"nodekeeper"}
}
