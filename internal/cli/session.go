package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cli/config"
	"github.com/nodekeeper/nodekeeper/internal/cli/report"
	"github.com/nodekeeper/nodekeeper/internal/cli/saved"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/recovery"
	"github.com/nodekeeper/nodekeeper/internal/text"
	"github.com/nodekeeper/nodekeeper/reconcile"
	"github.com/nodekeeper/nodekeeper/swarm"
)

// cloudUse says what a command needs of a cloud.
type cloudUse int

const (
	noCloud cloudUse = iota
	// ownCloud is for a command that takes the flags, and opens the clouds itself.
	ownCloud
	optionalCloud
	requiredCloud
)

// session is what a command works with.
type session struct {
	command  *cobra.Command
	settings *config.Settings
	swarm    *swarm.Client
	clouds   []cloud.Provider
	saved    *saved.Plan // with --from, in place of swarm and clouds
	out      *report.Printer
	json     bool
	// onRequest is told of each cloud request. Set it before the first.
	onRequest func(provider, result string)

	// beforePromotion is as in reconcile.Config. It applies with recovery.auto.
	beforePromotion func(context.Context, *fleet.Node) error

	dockerCommands *strings.Replacer           // aims those that messages quote at this run's engine
	inventories    map[string]*cloud.Inventory // by cloud, once asked for
	hints          []string                    // printed after the errors
	discovered     *discovery                  // with --discover
	cleanupFlags   []string                    // for the command that --discover ends with
}

// withSession gives a command the flags for what it uses, and runs it with a session.
func withSession(command *cobra.Command, use cloudUse, work func(ctx context.Context, s *session, args []string) error) *cobra.Command {
	if use != noCloud {
		config.AddCloudFlags(command.Flags())
	}
	command.RunE = func(command *cobra.Command, args []string) error {
		s, err := openSession(command, use)
		if err != nil {
			return exitWith(exitUsage, err)
		}
		if s.swarm != nil {
			defer s.swarm.Close()
		}
		return s.finish(work(command.Context(), s, args))
	}
	return command
}

// finish turns the outcome of a command's work into its exit.
func (s *session) finish(err error) error {
	err = exitWith(exitFailed, err)
	failure, failed := errors.AsType[*exitError](err)
	if hasAnswer := !failed || failure.code == exitUnmet; hasAnswer && s.discovered != nil {
		s.endDiscovery()
	}
	if failed {
		for i, message := range failure.messages {
			failure.messages[i] = s.dockerCommands.Replace(message)
		}
	}
	return err
}

func withOutputFlag(command *cobra.Command) *cobra.Command {
	command.Flags().StringP("output", "o", "table", "`format`: table or json")
	return command
}

func openSession(command *cobra.Command, use cloudUse) (*session, error) {
	s := &session{command: command, out: report.NewPrinter(command.OutOrStdout()), onRequest: func(string, string) {}}
	s.beforePromotion = refusePromotion
	s.dockerCommands, s.inventories = strings.NewReplacer(), map[string]*cloud.Inventory{}
	if flag := command.Flags().Lookup("output"); flag != nil {
		if s.json = flag.Value.String() == "json"; !s.json && flag.Value.String() != "table" {
			return nil, fmt.Errorf("--output %q is neither table nor json", flag.Value)
		}
	}
	if from := command.Flags().Lookup(flagFrom); from != nil && from.Changed && command.GroupID != groupWriting { // there it names a backup
		return s, s.openSaved(from.Value.String())
	}
	var err error
	if s.settings, err = config.Load(command.Flags()); err != nil {
		return nil, err
	}
	if err := s.applyDryRunSetting(); err != nil {
		return nil, err
	}
	if err := s.openEngine(); err != nil {
		return nil, err
	}
	s.dockerCommands = s.aimDockerCommands()
	s.out.Rewrite(s.dockerCommands)
	if err := s.prepareClouds(use); err != nil {
		s.swarm.Close()
		return nil, err
	}
	return s, nil
}

func (s *session) prepareClouds(use cloudUse) error {
	if use != optionalCloud && use != requiredCloud {
		return nil
	}
	if discover, _ := s.command.Flags().GetBool(flagDiscover); discover { // most commands have no such flag
		if err := s.applyDiscovery(s.command.Context()); err != nil {
			return err
		}
	}
	if err := s.openClouds(s.command.Context()); err != nil || use == optionalCloud {
		return err
	}
	return s.needCloud()
}

func (s *session) needCloud() error {
	if len(s.clouds) > 0 || s.saved != nil {
		return nil
	}
	return s.noCloudSet()
}

// reconciler makes one that tells progress of its work. progress may be nil.
func (s *session) reconciler(progress func(string)) *reconcile.Reconciler {
	config := reconcile.Config{Swarm: s.swarm, Providers: s.clouds, Settings: s.settings.Policy, Identity: s.identity(), Progress: progress}
	if s.settings.Backup.Store != "" {
		config.Swarm = recovery.Guarded{Client: s.swarm}
		config.Recoverable = true
	}
	if s.settings.Recovery.Auto {
		config.BeforePromotion = s.beforePromotion
	}
	return reconcile.New(config)
}

// reconcile runs work with progress on stderr.
func (s *session) reconcile(work func(*reconcile.Reconciler) (*reconcile.Report, error)) (*reconcile.Report, error) {
	tell, stop := report.Progress(s.command.ErrOrStderr())
	defer stop()
	result, err := work(s.reconciler(tell))
	if err == nil {
		s.addHints(s.command.Context(), result)
	}
	return result, err
}

// identity says who is acting, for the lease, the lock, the pause and the history.
func (s *session) identity() string {
	host, _ := os.Hostname() // any of the parts may be missing, and the rest still helps
	name := os.Getenv("SUDO_USER")
	if current, err := user.Current(); err == nil {
		name = cmp.Or(name, current.Username)
	}
	return fmt.Sprintf("%s@%s (%s)", cmp.Or(name, "unknown"), host, s.command.Name())
}

// ownCommand is a line to paste that runs nodekeeper with this run's settings. A flag among the words replaces this run's.
func (s *session) ownCommand(words ...string) string {
	line, variables := s.program(), s.settings.Variables()
	if folder := s.contextFolder(); folder != "" {
		variables = append(variables, envDockerConfig+"="+folder)
	}
	if len(variables) > 0 {
		line = slices.Concat([]string{"env"}, variables, line)
	}
	line = append(line, words...)
	chosen := pflag.NewFlagSet("", pflag.ContinueOnError)
	config.AddFlags(chosen)
	if target, _, err := s.command.Root().Find(words); err == nil && target.Flags().Lookup("claim") != nil { // the others refuse these flags
		config.AddCloudFlags(chosen)
	}
	if s.saved != nil {
		chosen.AddFlag(s.command.Flags().Lookup(flagFrom))
	}
	s.command.Flags().Visit(func(flag *pflag.Flag) {
		if chosen.Lookup(flag.Name) == nil || slices.Contains(words, "--"+flag.Name) {
			return
		}
		values := []string{flag.Value.String()}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		for _, value := range values {
			line = append(line, "--"+flag.Name, value)
		}
	})
	return text.ShellCommand(line...)
}

// show prints a result as JSON, or else in the way given.
func (s *session) show(document any, forPeople func()) error {
	if s.json {
		return s.out.JSON(document)
	}
	forPeople()
	return nil
}

// isService reports whether the command runs until it is stopped. Its stderr is then a log, which may be JSON.
func (s *session) isService() bool { return s.command.Name() == "run" || s.command.Name() == "agent" }

func (s *session) warn(message string) {
	if s.isService() {
		s.logger().Warn(message)
		return
	}
	report.NewPrinter(s.command.ErrOrStderr()).Error("warning: " + message)
}

// sayFirst prints errors ahead of the result that they explain, which then does not repeat them.
func (s *session) sayFirst(messages []string) {
	for _, message := range slices.Concat(messages, s.hints) {
		report.NewPrinter(s.command.ErrOrStderr()).Error(s.dockerCommands.Replace(message))
	}
	s.out.OmitErrors(messages)
}

// showAfter is show for a result that lacks what could not be read. That error comes first, and makes the exit code 1.
func (s *session) showAfter(unread error, document any, forPeople func()) error {
	if unread == nil {
		return s.show(document, forPeople)
	}
	s.sayFirst(messagesOf(unread))
	return cmp.Or(s.show(document, forPeople), error(&exitError{code: exitFailed}))
}

// span is a duration flag that reads what the settings read.
type span time.Duration

func (d *span) Type() string { return "duration" }

func (d *span) String() string {
	if *d == 0 {
		return "0"
	}
	return text.Duration(time.Duration(*d))
}

func (d *span) Set(value string) error {
	parsed, err := text.ParseDuration(value)
	*d = span(parsed)
	return err
}
