//go:build linux

package stages

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/joblog"
	"github.com/podrunner/gitlab-runner/common/plan"
)

// closedPort is bound, and refuses connections until listen is called.
func closedPort(t *testing.T) (port int, listen func()) {
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	require.NoError(t, err)
	t.Cleanup(func() { syscall.Close(fd) })
	require.NoError(t, syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	address, err := syscall.Getsockname(fd)
	require.NoError(t, err)
	return address.(*syscall.SockaddrInet4).Port, func() { assert.NoError(t, syscall.Listen(fd, 1)) }
}

func TestScriptsWaitForEachServicePort(t *testing.T) {
	for name, opens := range map[string]bool{"opens": true, "stays closed": false} {
		t.Run(name, func(t *testing.T) {
			p := newPod(t, "echo ran")
			db, openDB := closedPort(t)
			web, openWeb := closedPort(t)
			p.Plan.ServicePorts = []plan.ServicePort{{Service: "db", Port: db}, {Service: "web", Port: web}}
			p.at("Waiting for service db", openDB)
			p.at("Waiting for service web", map[bool]func(){true: openWeb, false: p.cancel}[opens])
			assert.Equal(t, opens, p.play() == nil)
			assert.Equal(t, opens, len(p.lines("ran")) == 1)
		})
	}
}

func TestATimeoutNamesThePortThatStayedClosed(t *testing.T) {
	p := newPod(t, "true")
	port, _ := closedPort(t)
	p.Plan.ServicePorts = []plan.ServicePort{{Service: "db", Port: port}}
	p.at("Waiting for service db", func() { p.abort(job.TimedOut(time.Hour)) })
	failure := p.play()
	assert.Equal(t, job.PortClosed, failure.Symptom)
	assert.Contains(t, failure.Message, fmt.Sprintf("timeout of 1h0m0s; the service db never opened port %d", port))
}

func TestScriptsWaitForADeclaredPort(t *testing.T) {
	p := newPod(t, "true")
	port, open := closedPort(t)
	assert.False(t, listeningPorts()[port])
	p.Plan.OtherServices = []plan.Service{{Name: "web", Ports: []int{port}}}
	p.at(fmt.Sprintf("Waiting up to 30s for service web to listen on port %d", port), open)
	assert.Nil(t, p.play())
	assert.Empty(t, p.triggers)
	assert.Empty(t, p.lines("Going on without"))
}

func TestAServiceThatNeverListensFailsNoJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var text strings.Builder
		log := joblog.New(&text, plan.Log{})
		p := &player{Setup: Setup{Plan: &plan.Plan{OtherServices: []plan.Service{{Name: "a", Ports: []int{80}}, {Name: "b"}}}}, notices: log.Stream(joblog.Runner)}
		began := time.Now()
		require.NoError(t, p.awaitServices(t.Context(), func() map[int]bool { return nil }))
		require.NoError(t, log.Close())
		assert.Equal(t, declaredPortWait, time.Since(began))
		assert.Equal(t, 2, strings.Count(text.String(), "Going on without"))
	})
}

func TestServicesWithNoKnownPortNeedOneEach(t *testing.T) {
	waits := briefWaits(&plan.Plan{
		ServicePorts:  []plan.ServicePort{{Service: "db", Port: 5432}},
		OtherServices: []plan.Service{{Name: "dind"}, {Name: "web", Ports: []int{80, 443}}, {Name: "redis"}},
	})
	require.Len(t, waits, 2)
	assert.True(t, waits[0].over(map[int]bool{443: true}))
	assert.False(t, waits[0].over(map[int]bool{5432: true}))
	assert.Equal(t, "service dind and redis to listen on a port", waits[1].what)
	assert.False(t, waits[1].over(map[int]bool{5432: true, 80: true, 2375: true}))
	assert.True(t, waits[1].over(map[int]bool{6379: true, 2375: true}))
}

func FuzzParseListening(f *testing.F) {
	const table = "sl local_address rem_address st\n0: 0100007F:1538 00000000:0000 0A 0\n1: 0100007F:0050 0100007F:9C40 01 0\n"
	assert.Equal(f, map[int]bool{5432: true}, parseListening(table))
	f.Add(table)
	f.Fuzz(func(t *testing.T, table string) {
		assert.LessOrEqual(t, len(parseListening(table)), strings.Count(table, "0A"))
	})
}
