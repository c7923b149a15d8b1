package cli

import (
	"net"

	"github.com/spf13/cobra"

	"github.com/nodekeeper/nodekeeper/internal/cli/demo"
	"github.com/nodekeeper/nodekeeper/internal/cli/report"
)

func demoCommand() *cobra.Command {
	var serve bool
	var address string
	command := &cobra.Command{
		Use: "demo", Short: "Watch it work on a simulated swarm; needs no Docker, account or network", Args: cobra.NoArgs,
		Example: "  nodekeeper demo\n  nodekeeper demo --serve",
		RunE: func(command *cobra.Command, _ []string) error {
			ctx, out := command.Context(), report.NewPrinter(command.OutOrStdout())
			switch {
			case !serve && command.Flags().Changed("listen"):
				return exit(exitUsage, "--listen needs --serve")
			case !serve:
				return exitWith(exitFailed, demo.Run(ctx, out))
			}
			if _, _, err := net.SplitHostPort(address); err != nil { // an empty one would listen on every interface
				return exit(exitUsage, "--listen %q is no address; write one like 127.0.0.1:8080", address)
			}
			listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
			if err != nil {
				return exit(exitFailed, "%v; name another address with --listen", err)
			}
			defer listener.Close()
			return exitWith(exitFailed, demo.Serve(ctx, out, listener))
		},
	}
	command.Flags().BoolVar(&serve, "serve", false, "run the service on the simulated swarm, and serve its web page")
	command.Flags().StringVar(&address, "listen", "127.0.0.1:9478", "the page's `address`, with --serve")
	return command
}
