// Package command is the provider for any cloud whose machines a program can list.
package command

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
)

// Name is the provider's name in reports.
const Name = "command"

const (
	largestOutput = 64 << 20
	quotedStderr  = 500
)

// Options are the programs, each with its arguments. No shell is involved.
type Options struct {
	List    []string
	Delete  []string // may be empty
	Resize  []string // likewise
	Timeout time.Duration
	// OnRequest, if set, is told the result of each run: ok or error.
	OnRequest func(result string)
}

// Provider runs the programs.
type Provider struct {
	options Options
	// runningSince holds, by id, when each machine was first seen running with no break. One listing runs at a time.
	// A machine may have stopped and started while none could be read, so that is a break too.
	runningSince map[string]time.Time
	since        time.Time // as in cloud.ListOptions
}

// New runs nothing.
func New(options Options) *Provider { return &Provider{options: options} }

// Name is the provider's name in reports.
func (*Provider) Name() string { return Name }

// Now is the local time, which the program's times are taken to agree with.
func (*Provider) Now() time.Time { return time.Now() }

// Parts gives the one listing.
func (p *Provider) Parts(adoptedFrom []string) []cloud.Part {
	var expected []fleet.Group
	for _, id := range adoptedFrom {
		if name, isOurs := strings.CutPrefix(id, Name+":"); isOurs {
			expected = append(expected, p.group(name))
		}
	}
	part := cloud.Part{ID: Name, Groups: expected}
	if len(expected) == 0 {
		part.Groups = []fleet.Group{p.group("command.list")}
	}
	part.List = func(ctx context.Context, options cloud.ListOptions) (cloud.Listing, error) {
		if !options.Since.Equal(p.since) {
			p.since = options.Since
			p.runningSince = nil
		}
		listed, err := p.list(ctx, expected)
		if err != nil {
			p.runningSince = nil
			return nil, err
		}
		listed.relist = func(ctx context.Context) (*listing, error) { return p.list(ctx, expected) }
		return listed, nil
	}
	return []cloud.Part{part}
}

func (p *Provider) list(ctx context.Context, expected []fleet.Group) (*listing, error) {
	output, err := p.run(ctx, "command.list", p.options.List)
	if err != nil {
		return nil, err
	}
	listed, err := p.parse(output, expected)
	if err != nil {
		return nil, fmt.Errorf("the output of command.list cannot be used: %w", err)
	}
	return listed, nil
}

func (p *Provider) group(name string) fleet.Group {
	group := fleet.Group{ID: Name + ":" + name, Name: name, Provider: Name, Desired: fleet.SizeUnstated}
	group.NoRepair = "the command provider cannot repair a machine; set policy.failed.action to remove or keep"
	if len(p.options.Delete) == 0 {
		group.NoDelete = "no program is set to delete a machine; set command.delete"
	}
	return group
}

// Delete runs the program with the group's name and the machine's id, as it was listed.
func (p *Provider) Delete(ctx context.Context, instance fleet.Instance) error {
	if len(p.options.Delete) == 0 {
		return fmt.Errorf("command.delete is not set: %w", fleet.ErrRefused)
	}
	_, err := p.run(ctx, "command.delete", p.options.Delete, strings.TrimPrefix(instance.Group, Name+":"), instance.Ref)
	return err
}

// run gives a program's output if it exits 0 in time.
func (p *Provider) run(ctx context.Context, setting string, program []string, more ...string) ([]byte, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	ctx, cancel := context.WithTimeoutCause(ctx, p.options.Timeout, fmt.Errorf("it did not end within command.timeout, %s", p.options.Timeout))
	defer cancel()

	stdout, stderr := &limitedOutput{tooLarge: stop}, &outputTail{}
	command := exec.CommandContext(ctx, program[0], append(program[1:len(program):len(program)], more...)...) //nolint:gosec // the operator's settings name it
	command.Stdout, command.Stderr = stdout, stderr
	// In a process group of its own, so that its children are killed with it.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	command.WaitDelay = time.Second

	err := command.Run()
	if errors.Is(err, exec.ErrWaitDelay) {
		_ = command.Cancel() // they may have ended by now
		err = errors.New("it left a child running that may not have finished writing")
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if p.options.OnRequest != nil {
		p.options.OnRequest(string(resultOf(err)))
	}
	switch {
	case err == nil:
		return stdout.buffer.Bytes(), nil
	case command.Process == nil:
		return nil, notStarted{fmt.Errorf("%s could not be started: %w", setting, err)}
	default:
		return nil, fmt.Errorf("%s failed: %w%s", setting, err, stderr.quote())
	}
}

// notStarted is the one failure that rules out any effect. A program that exits with an error may have done its work.
type notStarted struct{ error }

func (notStarted) Is(target error) bool { return target == fleet.ErrRefused }

func resultOf(err error) cloud.Result {
	if err != nil {
		return cloud.Failed
	}
	return cloud.OK
}

type limitedOutput struct {
	buffer   bytes.Buffer
	tooLarge context.CancelCauseFunc
}

func (o *limitedOutput) Write(data []byte) (int, error) {
	if o.buffer.Len()+len(data) > largestOutput {
		err := errors.New("it printed over 64 MiB")
		o.tooLarge(err)
		return 0, err
	}
	return o.buffer.Write(data)
}

// outputTail keeps the end of what is written to it.
type outputTail struct{ end []byte }

func (t *outputTail) Write(data []byte) (int, error) {
	t.end = append(t.end, data...)
	t.end = t.end[max(len(t.end)-quotedStderr, 0):]
	return len(data), nil
}

func (t *outputTail) quote() string {
	if text := strings.Join(strings.Fields(string(t.end)), " "); text != "" {
		return fmt.Sprintf("; it said %q", text)
	}
	return ""
}
