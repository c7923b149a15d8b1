package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/nodekeeper/nodekeeper/internal/cli/report"
	"github.com/nodekeeper/nodekeeper/policy"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

// operatorOrder is a command that takes nodes out of use.
type operatorOrder struct {
	dryRun   bool
	agreed   bool // there is no need to ask
	question string
	carryOut func(r *reconcile.Reconciler, dryRun bool) (*reconcile.Report, error)
	describe func(*report.Printer, *reconcile.Report)
}

// runOrder shows what an order would do, asks, and carries it out.
func (s *session) runOrder(ctx context.Context, order operatorOrder) error {
	attempt := func(dryRun bool) (*reconcile.Report, error) {
		result, err := s.reconcile(func(r *reconcile.Reconciler) (*reconcile.Report, error) { return order.carryOut(r, dryRun) })
		if refusal, refused := errors.AsType[*reconcile.Refusal](err); refused {
			return nil, refuse(refusal.Reasons)
		}
		if errors.Is(err, policy.ErrNoVoteToSpare) {
			return nil, exitWith(exitUnmet, err)
		}
		return result, err
	}
	if order.dryRun || !order.agreed {
		preview, err := attempt(true)
		if err != nil {
			return err
		}
		if order.dryRun {
			return s.conclude(preview, func() {
				order.describe(s.out, preview)
				s.out.Objections(preview.Objections)
			})
		}
		if len(preview.Objections) > 0 {
			return refuse(preview.Objections)
		}
		order.describe(report.NewPrinter(s.command.ErrOrStderr()), preview)
		if err := s.ask(ctx, order.question); err != nil {
			return err
		}
	}
	result, err := attempt(false)
	if err != nil {
		return err
	}
	return s.conclude(result, func() { s.printOrder(result) })
}

func refuse(reasons []string) error {
	return &exitError{exitUnmet, append(reasons, "nothing was changed; to go on all the same, add --force")}
}

func (s *session) ask(ctx context.Context, question string) error {
	if !report.IsTerminal(s.command.InOrStdin()) {
		return exit(exitUsage, "there is no terminal to ask on, so nothing was changed; add --yes")
	}
	fmt.Fprint(s.command.ErrOrStderr(), question+" [y/N] ")
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(s.command.InOrStdin()).ReadString('\n') // no answer is a no
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case word := <-answer:
		if word == "y" || word == "yes" {
			return nil
		}
	case <-ctx.Done():
	}
	return exit(exitFailed, "nothing was changed")
}
