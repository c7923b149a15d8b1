package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/viper"
	"go.yaml.in/yaml/v3"

	"github.com/nodekeeper/nodekeeper/internal/text"
	"github.com/nodekeeper/nodekeeper/swarm"
)

func configInitCommand() *cobra.Command {
	return withSession(&cobra.Command{
		Use: "init", Short: "Find this swarm's groups, and print a settings file for them", Args: cobra.NoArgs,
		Long: "Find this swarm's groups, as plan --discover does, and print a settings file for them.\nIt keeps what the current settings file and NODEKEEPER_ variables set. Run it on a manager. It changes nothing.",
		Example: `  nodekeeper config init > nodekeeper.yaml
  nodekeeper plan --config nodekeeper.yaml`,
	}, noCloud, func(ctx context.Context, s *session, _ []string) error {
		out := s.command.OutOrStdout()
		if isSameFile(out, s.settings.File) {
			return exit(exitUsage, "the output goes to %s, which is the settings file in force, so the shell has emptied it. "+
				"Restore it if it had settings, then write to another file and move that into place", s.settings.File)
		}
		found, err := s.discover(ctx)
		if err != nil {
			return err
		}
		fmt.Fprintln(out, "# The groups that have a node in this swarm. `nodekeeper config check` lists the other settings.")
		if len(found.others) > 0 {
			fmt.Fprintln(out, "# Left out, with no node in it now:", text.ForTerminal(strings.Join(found.others, ", ")))
		}
		if warning := found.gatewayWarning(); warning != "" {
			fmt.Fprintf(out, "# %s.\n", text.ForTerminal(warning))
		}
		if s.settings.Notify.URL != "" {
			fmt.Fprintln(out, "# notify.url is a secret, so it is not copied here.")
		}
		encoder := yaml.NewEncoder(out)
		encoder.SetIndent(2)
		if err := encoder.Encode(s.settingsFile(found)); err != nil {
			return err
		}
		return encoder.Close()
	})
}

func isSameFile(out io.Writer, path string) bool {
	if result, isWrapped := out.(*resultWriter); isWrapped {
		out = result.Unwrap()
	}
	file, isFile := out.(*os.File)
	if !isFile {
		return false
	}
	written, writtenErr := file.Stat()
	read, readErr := os.Stat(path)
	return errors.Join(writtenErr, readErr) == nil && read.Mode().IsRegular() && os.SameFile(written, read)
}

// settingsFile gives the settings in force, with the groups that were found in place of their own.
// The new file takes the old one's place, so without the old one's policy it could remove nodes that the plan showed as kept.
func (s *session) settingsFile(found *discovery) map[string]any {
	values := s.settings.Chosen()
	values[found.cloud+"."+found.groupsKey] = found.groups
	for _, setting := range found.place {
		values[found.cloud+"."+setting.key] = setting.value
	}
	// These groups belong to the swarm that was read, so its engine goes with them, however it was named.
	if host, name := s.settings.DockerHost, s.settings.DockerContext; host != "" {
		values["docker.host"] = host
	} else if name != "" && name != swarm.DefaultContext {
		values["docker.context"] = name
	}
	file := viper.New()
	for key, value := range values {
		file.Set(key, value)
	}
	return file.AllSettings()
}
