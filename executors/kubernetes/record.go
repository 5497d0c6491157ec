package kubernetes

import (
	"fmt"
	"maps"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
)

const (
	// recordVersion is the format of a job's Secret. A release must read the previous one's.
	recordVersion = 1
	recordKey     = "record"

	// epochAnnotation grows with each takeover, and with each replacement of the pod.
	epochAnnotation = "podrunner.dev/epoch"
)

// record is what a job's Secret tells a runner that takes the job over.
type record struct {
	Version int        `json:"version"`
	Ticket  job.Ticket `json:"ticket"`
	// Objects are named by their stem; the pod's name is the stem and Suffix.
	Objects *pod.Objects `json:"objects"`
	Suffix  string       `json:"suffix"`
	// WarmSince is when the pod was made, if that was before its job.
	WarmSince time.Time `json:"warm_since,omitzero"`
	// Unbound means that the Secret will never name its pod as its owner. Where it
	// will, a Secret with no owner proves that the job has not been started.
	Unbound      bool `json:"unbound,omitempty"`
	Replacements int  `json:"replacements,omitempty"`

	// Hooks are user code that runs without the build container, so such a job waits for the runner.
	Hooks       bool `json:"hooks,omitempty"`
	Timestamps  bool `json:"timestamps,omitempty"`
	ServiceLogs bool `json:"service_logs,omitempty"`
	PodEvents   bool `json:"pod_events,omitempty"`
}

// secret holds the record, the pull credentials and the containers' private
// values. It holds the plan too, unless that is too big.
func (r record) secret(meta metav1.ObjectMeta, encodedPlan []byte) (*corev1.Secret, error) {
	packed, err := plan.Pack(r)
	if err != nil {
		return nil, err
	}
	data := maps.Clone(r.Objects.SecretData)
	data[recordKey], data[wire.PlanFile], data[wire.StartFile] = packed, []byte{}, []byte{}
	size := len(wire.StartFile)
	for _, value := range data {
		size += len(value)
	}
	if size > corev1.MaxSecretSize {
		return nil, job.Failf(job.ConfigurationError,
			"the pod, its registry logins and its services' variables take %d KiB, and a Secret holds 1024: make some variables smaller", size>>10)
	}
	if encodedPlan != nil && size+len(encodedPlan) <= corev1.MaxSecretSize {
		data[wire.PlanFile] = encodedPlan
	}
	return &corev1.Secret{ObjectMeta: meta, Type: corev1.SecretTypeDockerConfigJson, Data: data}, nil
}

func readRecord(secret *corev1.Secret) (record, error) {
	r, err := plan.Unpack[record](secret.Data[recordKey])
	switch {
	case err != nil:
		return r, fmt.Errorf("the Secret %s holds no job: %w", secret.Name, err)
	case r.Version != recordVersion || r.Objects == nil || r.Objects.Pod == nil:
		return r, fmt.Errorf("the Secret %s has format %d, and this release reads format %d", secret.Name, r.Version, recordVersion)
	}
	return r, nil
}

func epochOf(object metav1.Object) int {
	epoch, _ := strconv.Atoi(object.GetAnnotations()[epochAnnotation])
	return epoch
}
