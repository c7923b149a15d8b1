package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v3"

	"github.com/nodekeeper/nodekeeper/internal/text"
)

func configInitCommand() *cobra.Command {
	return withSession(&cobra.Command{
		Use: "init", Short: "Find this swarm's groups, and print a settings file for them", Args: cobra.NoArgs,
		Long: "Find this swarm's groups, as plan --discover does, and print a settings file for them.\nRun it on a manager. It changes nothing.",
		Example: `  nodekeeper config init > nodekeeper.yaml
  nodekeeper plan --config nodekeeper.yaml`,
	}, noCloud, func(ctx context.Context, s *session, _ []string) error {
		found, err := s.discover(ctx)
		if err != nil {
			return err
		}
		section := map[string]any{found.groupsKey: found.groups}
		for _, setting := range found.place {
			section[setting.key] = setting.value
		}
		file := map[string]any{found.cloud: section}
		// These groups belong to the swarm that was read, so an engine that was named for this run goes with them.
		switch flags := s.command.Flags(); {
		case flags.Changed("host"):
			file["docker"] = map[string]string{"host": s.settings.DockerHost}
		case flags.Changed(flagContext):
			file["docker"] = map[string]string{"context": s.settings.DockerContext}
		}
		out := s.command.OutOrStdout()
		fmt.Fprintln(out, "# The groups that have a node in this swarm. `nodekeeper config check` lists the other settings.")
		if len(found.others) > 0 {
			fmt.Fprintln(out, "# Left out, with no node in it now:", text.ForTerminal(strings.Join(found.others, ", ")))
		}
		encoder := yaml.NewEncoder(out)
		encoder.SetIndent(2)
		if err := encoder.Encode(file); err != nil {
			return err
		}
		return encoder.Close()
	})
}
