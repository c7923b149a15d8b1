// Package cli is nodekeeper's command line.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cli/config"
	"github.com/nodekeeper/nodekeeper/internal/cli/report"
)

// version is set by the linker.
var version string

const (
	exitFailed = 1 // something could not be read or done
	exitUsage  = 2
	exitUnmet  = 3 // a condition was not met
)

// groupWriting is the heading in the help of the commands that service.dry_run stops.
const groupWriting = "Commands that change the swarm"

// exitError ends a command with that code, and one line on stderr for each of its messages.
type exitError struct {
	code     int
	messages []string
}

func (e *exitError) Error() string { return strings.Join(e.messages, "\n") }

func exit(code int, format string, args ...any) error {
	return &exitError{code, []string{fmt.Sprintf(format, args...)}}
}

// exitWith gives each of several joined errors a line of its own.
func exitWith(code int, err error) error {
	if _, decided := errors.AsType[*exitError](err); decided || err == nil {
		return err
	}
	return &exitError{code, messagesOf(err)}
}

// messagesOf gives each cause once. With no leader, say, every read fails alike.
func messagesOf(err error) (messages []string) {
	causes := map[string]bool{}
	for _, one := range flatten(err) {
		key := one.Error()
		for _, ofTheEngine := range []error{fleet.ErrNoQuorum, fleet.ErrNotManager} {
			if errors.Is(one, ofTheEngine) {
				key = ofTheEngine.Error()
			}
		}
		if !causes[key] {
			causes[key], messages = true, append(messages, one.Error())
		}
	}
	return messages
}

func flatten(err error) (all []error) {
	joined, several := err.(interface{ Unwrap() []error })
	if !several || !strings.Contains(err.Error(), "\n") {
		return []error{err}
	}
	for _, one := range joined.Unwrap() {
		all = append(all, flatten(one)...)
	}
	return all
}

// Main runs the process's command line, and gives its exit code.
func Main() int {
	surviveClosedPipes()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal kills
	stopOnHangUp(stop)
	if isPluginPath(os.Args[0]) {
		return runPlugin(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
	}
	return run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root, result := newRoot(), &resultWriter{out: stdout}
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(result)
	root.SetErr(stderr)
	command, err := root.ExecuteContextC(ctx)
	if writeErr := result.failure(); writeErr != nil {
		err = unwritten(writeErr, err)
	}
	if err == nil {
		return 0
	}
	failure, ours := errors.AsType[*exitError](err)
	if !ours { // cobra did not get as far as the command
		failure = &exitError{exitUsage, []string{strings.Join(strings.Fields(err.Error()), " "), "see `" + command.CommandPath() + " --help`"}}
	}
	for _, message := range failure.messages {
		report.NewPrinter(stderr).Error(message)
	}
	return failure.code
}

// unwritten is the exit of a command whose result was lost. It keeps what else the command had to say, but not its code:
// a script that sees exit 3 would go on to read the result.
func unwritten(writeErr, commandErr error) error {
	var messages []string
	if failure, ours := errors.AsType[*exitError](commandErr); ours {
		messages = slices.DeleteFunc(failure.messages, func(message string) bool { return message == writeErr.Error() })
	}
	return &exitError{exitFailed, append(messages, "the result could not be written: "+writeErr.Error())}
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "nodekeeper",
		Short: "Keep a Docker Swarm alive on Azure scale sets or AWS Auto Scaling groups",
		Long: `Swarm keeps the node of every deleted VM as Down for ever. nodekeeper asks the cloud why each node
is Down, and removes only those that will not come back. It also replaces lost managers, backs up and
recovers the swarm, and adds the machines that its services need. Run it on a manager.

Exit codes: 0 done; 1 something could not be read or done; 2 bad usage or settings;
3 a condition was not met.`,
		Example: `  nodekeeper demo
  nodekeeper plan --discover
  nodekeeper plan --aws-region eu-west-1 --aws-group workers
  nodekeeper cleanup --azure-subscription "$SUBSCRIPTION" --azure-resource-group swarm`,
		Version: currentVersion(), SilenceErrors: true, SilenceUsage: true,
	}
	config.AddFlags(root.PersistentFlags())
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Commands that only read", []*cobra.Command{demoCommand(), planCommand(), explainCommand(), doctorCommand(), statusCommand(), eventsCommand(), historyCommand()}},
		{groupWriting, []*cobra.Command{cleanupCommand(), runCommand(), agentCommand(), retireCommand(), maintainCommand(), releaseCommand(), pauseCommand(), resumeCommand(), backupCommand(), recoverCommand()}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title + ":"})
		for _, command := range group.commands {
			command.GroupID = group.title
			root.AddCommand(command)
		}
	}
	root.AddCommand(configCommand(), versionCommand(), completionCommand(), pluginMetadataCommand())
	root.SetFlagErrorFunc(refuseDiscover)
	return root
}

func currentVersion() string {
	if info, ok := debug.ReadBuildInfo(); version == "" && ok {
		return info.Main.Version
	}
	return version
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version", Example: "  nodekeeper version", Args: cobra.NoArgs,
		Run: func(command *cobra.Command, _ []string) {
			fmt.Fprintf(command.OutOrStdout(), "nodekeeper %s (%s, %s/%s)\n", currentVersion(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
		},
	}
}

func completionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "completion bash|zsh|fish|powershell", Short: "Print a shell's completion script",
		Example:   "  source <(nodekeeper completion bash)",
		ValidArgs: []string{"bash", "zsh", "fish", "powershell"}, Args: cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
		RunE: func(command *cobra.Command, args []string) error {
			switch root, out := command.Root(), command.OutOrStdout(); args[0] {
			case "bash":
				return root.GenBashCompletionV2(out, true)
			case "zsh":
				return root.GenZshCompletion(out)
			case "fish":
				return root.GenFishCompletion(out, true)
			default:
				return root.GenPowerShellCompletionWithDesc(out)
			}
		},
	}
}
