package pod

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/podrunner/gitlab-runner/featureflags"
)

const deadlineFlag = featureflags.UsePodActiveDeadlineSeconds

// deadline is a second longer than the timeout, so that the job ends as a
// timeout before the kubelet fails its pod.
func (b *builder) deadline() *int64 {
	if !b.spec.Flags.On(deadlineFlag) {
		return nil
	}
	return new(int64(b.spec.Ticket.Timeout/time.Second) + 1)
}

func (b *builder) noteDeadline(spec *corev1.PodSpec) {
	seconds, source := spec.ActiveDeadlineSeconds, b.spec.Flags.Source(deadlineFlag)
	patched := !equality.Semantic.DeepEqual(seconds, b.deadline())
	switch {
	case patched && seconds == nil:
		b.notef("Pod deadline: none, as a pod_spec patch removes activeDeadlineSeconds")
	case patched:
		b.notef("Pod deadline: activeDeadlineSeconds=%d, from a pod_spec patch", *seconds)
	case seconds == nil:
		b.notef("Pod deadline: none (%s is off, from %s)", deadlineFlag, source)
	default:
		b.notef("Pod deadline: activeDeadlineSeconds=%d, the job's timeout + 1 (%s is on, from %s)", *seconds, deadlineFlag, source)
	}
}
