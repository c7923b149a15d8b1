package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cli/report"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/gate"
	"github.com/nodekeeper/nodekeeper/internal/join"
	"github.com/nodekeeper/nodekeeper/internal/recovery"
	"github.com/nodekeeper/nodekeeper/internal/text"
)

func recoverCommand() *cobra.Command {
	var order recovery.Order
	var advertise string
	var dryRun, yes bool
	command := &cobra.Command{
		Use: "recover", Short: "Bring back a swarm that has lost its quorum for good, on this machine", Args: cobra.NoArgs,
		Long: `On a surviving manager, force a new cluster from its own data. On an engine that is no manager,
restore a backup. It first asks the cloud for proof that the other managers are terminated, as the
agent does, and exits 3 without it. Two swarms with one cluster id can never be merged, so give
--managers-are-gone only if you know that they will never start again.`,
		Example: `  nodekeeper recover --dry-run
  nodekeeper recover --managers-are-gone --advertise-addr 10.0.1.7`,
	}
	flags := command.Flags()
	flags.StringVar(&order.From, flagFrom, "", "the backup's `name`, as backup list gives it (default: the newest that opens)")
	flags.StringVar(&advertise, "advertise-addr", "", "the IP `address` at which other nodes reach this one (default: the engine's choice)")
	flags.BoolVar(&order.Vouched, "managers-are-gone", false, "vouch, in place of the cloud, that the other managers will never start again")
	flags.BoolVar(&dryRun, flagDryRun, false, "check that the backup opens, say what would be done, and change nothing")
	flags.BoolVarP(&yes, "yes", "y", false, "do not ask")
	return withSession(command, optionalCloud, func(ctx context.Context, s *session, _ []string) (err error) {
		if flags.Changed(flagFrom) && order.From == "" {
			return exit(exitUsage, "--from is empty; leave it out for the newest backup")
		}
		if order.Advertise, err = parseAdvertised(advertise); err != nil {
			return err
		}
		r, err := s.newRecoverer(ctx, order, s.ownInstance, &gate.Gate{DryRun: dryRun})
		if err != nil {
			return err
		}
		r.Report = func(_, message string) { s.out.Say("%s%s.", strings.ToUpper(message[:1]), message[1:]) }
		if dryRun {
			return s.rehearse(ctx, r)
		}
		return s.recover(ctx, r, yes)
	})
}

func parseAdvertised(text string) (netip.AddrPort, error) {
	if text == "" {
		return netip.AddrPort{}, nil
	}
	address, err := netip.ParseAddrPort(text)
	if bare, bareErr := netip.ParseAddr(text); bareErr == nil {
		address, err = netip.AddrPortFrom(bare, fleet.RaftPort), nil
	}
	if err != nil || address.Addr().IsUnspecified() || address.Port() == 0 {
		return address, exit(exitUsage, "--advertise-addr %q is not an IP address of this machine, with or without a port", text)
	}
	return address, nil
}

// ownInstance asks the metadata service only if the answer is about the engine's own machine.
func (s *session) ownInstance(ctx context.Context) (string, error) {
	if !s.swarm.IsLocal() {
		return "", errors.New("the engine is not this machine's; run this on the engine's machine")
	}
	machine, err := s.identifyMachine(ctx)
	if err != nil {
		return "", err
	}
	return machine.ID, nil
}

func (s *session) newRecoverer(ctx context.Context, order recovery.Order, instance func(context.Context) (string, error), g *gate.Gate) (*recovery.Recoverer, error) {
	opened, err := s.openVault(ctx)
	if err != nil {
		return nil, err
	}
	vault, host := opened.gated(g, gate.Unaided), s.dockerHost(g)
	r := &recovery.Recoverer{
		Order:   order,
		Host:    host,
		Backups: &recovery.StoredBackups{Vault: vault, Host: host},
		Store:   vault.Store,
		Cloud:   &recovery.Prover{Providers: s.clouds, ManagerGroups: s.settings.Policy.ManagerGroups, Instance: instance},
		Now:     time.Now,
	}
	secret, err := s.openSecret(ctx, s.settings.AWS.Region)
	if secret != nil && err == nil {
		r.Record = func(ctx context.Context) (*join.Record, error) { return join.Read(ctx, secret) }
	}
	return r, exitWith(exitUsage, err)
}

func (s *session) dockerHost(g *gate.Gate) *recovery.DockerHost {
	return &recovery.DockerHost{Docker: s.swarm, Gate: g, Owner: s.settings.Policy.Owner, Identity: s.identity()}
}

// decideRecovery waits out what only takes a moment.
func (s *session) decideRecovery(ctx context.Context, r *recovery.Recoverer) (*recovery.Facts, recovery.Decision, error) {
	tell, stop := report.Progress(s.command.ErrOrStderr())
	defer stop()
	tell("asking the engine; one with no leader takes 20 s to answer")
	engine, err := s.swarm.Membership(ctx)
	if err != nil {
		return nil, recovery.Decision{}, err
	}
	for {
		facts, err := r.Look(ctx, &engine)
		if err != nil {
			return nil, recovery.Decision{}, err
		}
		decision := recovery.Decide(facts)
		if decision.Action != recovery.Wait {
			return facts, decision, nil
		}
		tell(decision.Reason)
		if !cloud.Sleep(ctx, 2*time.Second) {
			return nil, decision, ctx.Err()
		}
	}
}

var recoverySteps = map[recovery.Action]string{
	recovery.Declare: "note in backup.store that this machine can never lead the old swarm, and then look again",
	recovery.Force:   "save this manager's data, and force a new cluster from it",
	recovery.Restore: "restore the backup onto this engine, which stops any task on it",
	recovery.Resume:  "force the new cluster again",
	recovery.Finish:  "finish the recovery",
	recovery.Discard: "clear the interrupted recovery away, and then look again",
}

func describeStep(f *recovery.Facts, d recovery.Decision) string {
	step := fmt.Sprintf("%s, since %s.", recoverySteps[d.Action], d.Reason)
	if d.Action == recovery.Restore {
		step += fmt.Sprintf(" Swarm %s loses every change made after %s.", f.Swarm, f.Backup.Taken.UTC().Format(time.RFC3339))
	}
	return step
}

func (s *session) recover(ctx context.Context, r *recovery.Recoverer, confirmed bool) error {
	for {
		f, d, err := s.decideRecovery(ctx, r)
		switch {
		case err != nil:
			return err
		case d.Action == recovery.Nothing:
			s.out.Say("The swarm has a leader, so there is nothing to recover.")
			return nil
		case d.Action == recovery.Blocked:
			return exit(exitUnmet, "cannot recover: %s", d.Reason)
		case !confirmed:
			report.NewPrinter(s.command.ErrOrStderr()).Say("This will %s", describeStep(f, d))
			if err := s.ask(ctx, "This cannot be undone. Go on?"); err != nil {
				return err
			}
			confirmed = true
			continue // the question may have stood for hours
		}
		if err := r.Act(ctx, f, d); err != nil {
			return fmt.Errorf("%w; once that is fixed, run this command again to carry on", err)
		}
		if d.Action != recovery.Declare && d.Action != recovery.Discard {
			s.sayWhatFollows(f, d)
			return nil
		}
	}
}

func (s *session) sayWhatFollows(f *recovery.Facts, d recovery.Decision) {
	job := cmp.Or(f.Job, &recovery.Job{Machine: f.Place.Machine})
	switch restored := d.Action == recovery.Restore || job.Backup != ""; {
	case !restored:
		s.out.Say("The workers reconnect by themselves. The service now removes the dead managers, and with managers.groups promotes new ones.")
	case job.Machine.Group == "":
		s.out.Say("Both join tokens are new. Each worker must leave and join again, which its agent does if it has one. "+
			"This node has a dead manager's id, and no cloud names its machine, so it is labelled %s: nodekeeper leaves it alone.", fleet.LabelIgnore)
	default:
		s.out.Say("Both join tokens are new. Once the service has written the join record, the agents join their machines again.")
	}
}

// rehearse opens the backup first, so that a swarm which is well can show that its backups work.
func (s *session) rehearse(ctx context.Context, r *recovery.Recoverer) error {
	folder, err := r.Host.DescribeFolder(ctx)
	if err != nil {
		return err
	}
	swarm := folder.ClusterID
	if swarm == "" && r.Record != nil {
		record, err := r.Record(ctx)
		if err != nil {
			return fmt.Errorf("read the join record: %w", err)
		}
		swarm = record.Swarm
	}
	opened, err := r.Backups.Open(ctx, swarm, r.From)
	if err != nil {
		return err
	}
	if opened == nil {
		return exit(exitUnmet, "backup.store holds no backup of the swarm")
	}
	opened.Close()
	for _, why := range opened.Skipped {
		s.warn(why)
	}
	s.out.Say("The backup %s opens, and is whole. It is %s old, and lists %s.",
		opened.Name, text.RoughDuration(time.Since(opened.Manifest.Taken)), report.Count(len(opened.Manifest.Nodes), "node"))
	if opened.Manifest.Autolock {
		return exit(exitUnmet, "it is of an autolocked swarm, which Docker cannot restore")
	}
	f, d, err := s.decideRecovery(ctx, r)
	switch {
	case err != nil:
		return err
	case d.Action == recovery.Nothing:
		s.out.Say("The swarm has a leader, so there is nothing to recover.")
	case d.Action == recovery.Blocked:
		return exit(exitUnmet, "it would not recover: %s", d.Reason)
	default:
		s.out.Say("It would %s Nothing was changed.", describeStep(f, d))
	}
	return nil
}
