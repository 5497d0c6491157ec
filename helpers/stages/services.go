//go:build linux

package stages

import (
	"context"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/common/plan"
)

// Many scripts use a service at once, since other runners take seconds to start them.
const (
	declaredPortWait = 30 * time.Second
	unknownPortWait  = 5 * time.Second
)

func (p *player) awaitServices(ctx context.Context, listening func() map[int]bool) error {
	if len(p.Plan.ServicePorts)+len(p.Plan.OtherServices) == 0 {
		return nil
	}
	var closed *plan.ServicePort
	err := p.stage(ctx, plan.ServicesStage, "Waiting for services", func(ctx context.Context) error {
		began := time.Now()
		for _, service := range p.Plan.ServicePorts {
			p.notices.Printf("Waiting for service %s to accept connections on port %d...", service.Service, service.Port)
			if !poll(ctx, func() bool { return accepts(ctx, service.Port) }) {
				closed = &service
				return context.Cause(ctx)
			}
		}
		for _, wait := range briefWaits(p.Plan) {
			p.notices.Printf("Waiting up to %s for %s...", wait.limit, wait.what)
			limited, stop := context.WithDeadline(ctx, began.Add(wait.limit))
			if !poll(limited, func() bool { return wait.over(listening()) }) && ctx.Err() == nil {
				p.notices.Printf("Going on without that. To wait until a service is up, give it the variable %s.", plan.PortVariable)
			}
			stop()
		}
		return context.Cause(ctx)
	})
	if failure := job.AsFailure(err); closed != nil && failure.Reason == job.Timeout {
		failure.Symptom, failure.Cause = job.PortClosed, job.CauseService
		failure.Message += fmt.Sprintf("; the service %s never opened port %d, which its %s names", closed.Service, closed.Port, plan.PortVariable)
		return failure
	}
	return err
}

// briefWait ends when the ports on which the pod listens make it over, or at its limit. It never fails a job.
type briefWait struct {
	what  string
	limit time.Duration
	over  func(listening map[int]bool) bool
}

func briefWaits(p *plan.Plan) (waits []briefWait) {
	known := map[int]bool{}
	for _, service := range p.ServicePorts {
		known[service.Port] = true
	}
	var unknown []string
	for _, service := range p.OtherServices {
		if len(service.Ports) == 0 {
			unknown = append(unknown, service.Name)
			continue
		}
		var numbers []string
		for _, port := range service.Ports {
			known[port], numbers = true, append(numbers, strconv.Itoa(port))
		}
		what := fmt.Sprintf("service %s to listen on port %s", service.Name, strings.Join(numbers, " or "))
		waits = append(waits, briefWait{what, declaredPortWait, func(listening map[int]bool) bool {
			return slices.ContainsFunc(service.Ports, func(port int) bool { return listening[port] })
		}})
	}
	if len(unknown) == 0 {
		return waits
	}
	// Containers share the network, so a port does not tell whose it is.
	return append(waits, briefWait{"service " + strings.Join(unknown, " and ") + " to listen on a port", unknownPortWait, func(listening map[int]bool) bool {
		others := 0
		for port := range listening {
			if !known[port] {
				others++
			}
		}
		return others >= len(unknown)
	}})
}

// poll returns false if ctx ends first.
func poll(ctx context.Context, done func() bool) bool {
	pauses := backoff.ExponentialBackOff{InitialInterval: 10 * time.Millisecond, Multiplier: 2, MaxInterval: 250 * time.Millisecond}
	for !done() {
		if !latch.Sleep(ctx, pauses.NextBackOff()) {
			return false
		}
	}
	return true
}

// accepts uses addresses, since an image need not be able to resolve "localhost".
func accepts(ctx context.Context, port int) bool {
	dialer := net.Dialer{Timeout: time.Second}
	for _, host := range []string{"127.0.0.1", "::1"} {
		if conn, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort(host, strconv.Itoa(port))); err == nil {
			conn.Close()
			return true
		}
	}
	return false
}

// listeningPorts connects to none: some databases block a host whose connections say nothing.
func listeningPorts() map[int]bool {
	v4, _ := os.ReadFile("/proc/net/tcp")
	v6, _ := os.ReadFile("/proc/net/tcp6")
	return parseListening(string(v4) + string(v6))
}

// parseListening reads lines of "number: address:port peer state ...", in hexadecimal.
func parseListening(table string) map[int]bool {
	const listening = "0A"
	ports := map[int]bool{}
	for line := range strings.Lines(table) {
		if fields := strings.Fields(line); len(fields) > 3 && fields[3] == listening {
			_, hex, _ := strings.Cut(fields[1], ":")
			if port, err := strconv.ParseUint(hex, 16, 16); err == nil {
				ports[int(port)] = true
			}
		}
	}
	return ports
}
