//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/internal/doctor"
	"github.com/nodekeeper/nodekeeper/internal/testing/lab"
)

// patient is a manager that doctor examines. Its fixes are pasted into a terminal there.
type patient struct {
	*rig
	host string
}

func (r *rig) patientOn(manager *vm) patient { return patient{r, manager.DockerHost()} }

// anHourLater reaches the first manager through a proxy that puts the engine's time an hour on, so that no test waits out doctor's patience.
func (r *rig) anHourLater() patient {
	r.tb.Helper()
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "engine"})
	proxy.Transport = &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", r.first.Socket())
	}}
	proxy.ModifyResponse = func(response *http.Response) error {
		if !strings.HasSuffix(response.Request.URL.Path, "/info") {
			return nil
		}
		defer response.Body.Close()
		var info map[string]any
		if err := json.NewDecoder(response.Body).Decode(&info); err != nil {
			return err
		}
		info["SystemTime"] = time.Now().Add(time.Hour)
		body, err := json.Marshal(info)
		response.Body = io.NopCloser(bytes.NewReader(body))
		response.Header.Set("Content-Length", strconv.Itoa(len(body)))
		return err
	}
	socket := r.first.Socket() + ".later"
	listener, err := new(net.ListenConfig).Listen(r.tb.Context(), "unix", socket)
	if err != nil {
		r.tb.Fatal(err)
	}
	server := &http.Server{Handler: proxy}
	go func() { _ = server.Serve(listener) }()
	r.tb.Cleanup(func() { _ = server.Close() })
	r.world.Advance(time.Hour)
	return patient{r, "unix://" + socket}
}

// shell runs a line in a terminal, and answers yes if it asks.
func (p patient) shell(line string) (string, error) {
	command := p.command(p.first, "timeout", "90", "script", "--quiet", "--return", "--command", line, "/dev/null")
	command.Env, command.Stdin = append(command.Env, "DOCKER_HOST="+p.host, "DOCKER_CONFIG="+p.tb.TempDir(), "SHELL=/bin/sh"), strings.NewReader("y\n")
	out, err := command.CombinedOutput()
	return string(out), err
}

// findings gives nil if doctor could not read the swarm, as during an election.
func (p patient) findings() []doctor.Finding {
	command := p.command(p.first, binary(p.tb), "doctor", "-o", "json")
	command.Env = append(command.Env, "DOCKER_HOST="+p.host)
	out, _ := command.Output() // it exits 3 for an error that it finds
	var result doctor.Result
	_ = json.Unmarshal(out, &result)
	return result.Findings
}

// awaitFinding waits for a finding of that check with these words in its fix.
func (p patient) awaitFinding(check, inFix string) (found doctor.Finding) {
	p.tb.Helper()
	p.await(check+" offers "+inFix, func(findings []doctor.Finding) bool {
		at := slices.IndexFunc(findings, func(f doctor.Finding) bool { return f.Check == check && strings.Contains(f.Fix, inFix) })
		if at >= 0 {
			found = findings[at]
		}
		return at >= 0
	})
	return found
}

func (p patient) await(what string, holds func([]doctor.Finding) bool) {
	p.tb.Helper()
	for deadline := time.Now().Add(lab.Patience); ; time.Sleep(300 * time.Millisecond) {
		findings := p.findings()
		if findings != nil && holds(findings) {
			return
		}
		if time.Now().After(deadline) {
			p.tb.Fatalf("waited in vain until %s; doctor has %+v", what, findings)
		}
	}
}

func (p patient) paste(finding doctor.Finding) {
	p.tb.Helper()
	out, err := p.shell(finding.Fix)
	if p.tb.Logf("%s: %s\n$ %s\n%s", finding.Subject, finding.Detail, finding.Fix, out); err != nil {
		p.tb.Fatalf("the fix failed: %v", err)
	}
}

func (p patient) awaitNo(check, subject string) {
	p.tb.Helper()
	p.await(check+" has no warning of "+subject, func(findings []doctor.Finding) bool {
		return !slices.ContainsFunc(findings, func(f doctor.Finding) bool {
			return f.Check == check && f.Severity != doctor.Info && strings.Contains(f.Subject, subject)
		})
	})
}

// cure pastes a finding's fix, and sees the finding go.
func (p patient) cure(check, inFix string) {
	p.tb.Helper()
	finding := p.awaitFinding(check, inFix)
	p.paste(finding)
	p.awaitNo(check, finding.Subject)
}

func (p patient) awaitHealth() {
	p.tb.Helper()
	p.await("there is no warning", func(findings []doctor.Finding) bool { return findings[0].Severity == doctor.Info })
}
