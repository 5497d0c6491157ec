package runnerlog

import (
	"context"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/common/wire"
)

// unsentLog has sent nothing.
type unsentLog struct{ strings.Builder }

func (l *unsentLog) Unsent() (int64, []byte) { return 0, []byte(l.String()) }

func TestTheLogHasOneAuthorAtATime(t *testing.T) {
	var to unsentLog
	log := New(&to, plan.Log{Masks: []string{"hunter2hunter2"}}, []string{"header"}, false)
	assert.Empty(t, to.String())
	log.Sayf("first %s", "hunter2hunter2")

	log.WriteViaHelper()
	var hello wire.Hello
	first := log.Attach(&hello)
	assert.Equal(t, wire.Hello{Unsent: []byte("header\nfirst [MASKED]\n")}, hello)
	log.Sayf("second")
	<-log.Waiting
	assert.Equal(t, []wire.Line{{Text: "second"}}, log.Take())
	_, err := io.WriteString(first, "half a li")
	require.NoError(t, err)

	var again wire.Hello
	second := log.Attach(&again)
	assert.Equal(t, wire.Hello{Offset: int64(to.Len())}, again)
	_, err = io.WriteString(first, "late")
	assert.Error(t, err)

	log.Sayf("third")
	log.Conclude(nil)
	_, err = io.WriteString(second, "late")
	assert.Error(t, err)
	assert.Regexp(t, `^header\nfirst \[MASKED\]\nhalf a li\nthird\n.*Job succeeded.*\n$`, to.String())
}

func TestASuccessorWritesNoSecondHeader(t *testing.T) {
	for name, c := range map[string]struct {
		before    string
		viaHelper bool
		wanted    string
	}{
		"in an empty log":       {"", false, "header\n"},
		"after the first":       {"old\n", false, "old\n"},
		"if the helper has one": {"", true, ""},
	} {
		var to unsentLog
		to.WriteString(c.before)
		New(&to, plan.Log{}, []string{"header"}, c.viaHelper).WriteDirectly()
		assert.Equal(t, c.wanted, to.String(), name)
	}
}

type output struct {
	API
	text string
}

func (o output) PodLog(context.Context, types.NamespacedName, corev1.PodLogOptions) (io.ReadCloser, error) {
	return io.NopCloser(strings.NewReader(o.text)), nil
}

func TestALongLineDoesNotEndAServicesOutput(t *testing.T) {
	var to unsentLog
	long := strings.Repeat("x", maxLineLength)
	Pod{Log: New(&to, plan.Log{}, nil, false), API: output{text: "first\n" + long + "x\nlast"}}.ShowLastLines(t.Context(), "db")
	assert.Equal(t, "[service:db] first\n[service:db] (a line of over 1 MiB is left out)\n[service:db] last\n", to.String())
}

func TestEventsThatHoldAStartUp(t *testing.T) {
	of := func(reason, container string) corev1.Event {
		return corev1.Event{Reason: reason, InvolvedObject: corev1.ObjectReference{FieldPath: container}}
	}
	events := []corev1.Event{of("Scheduled", ""), of("FailedMount", ""), of("Pulling", "build"), of("Pulled", "build"), of("Pulling", "db")}
	assert.Equal(t, []corev1.Event{events[1], events[4]}, slices.DeleteFunc(slices.Clone(events), func(e corev1.Event) bool { return !holdsUp(e, events) }))
}
