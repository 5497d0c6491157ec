package jobstore

import (
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
)

const (
	// epochAnnotation tells a job's record from any other Secret.
	epochAnnotation = "podrunner.dev/epoch"
	// podAnnotation is NAMESPACE/NAME. Format 1 has none, since its pod has the Secret's name.
	podAnnotation = "podrunner.dev/pod"
)

// Entry is what a list of Secrets shows of a job, without its data.
type Entry struct {
	Name, Pod     types.NamespacedName
	JobID, Holder string
	Epoch         int
	// Moves means that the job gets a new Secret with each pod, as in format 1, and may have two for a moment.
	Moves bool
	// Owned is how format 1 says Bound.
	Owned bool
}

// EntryOf returns false for a Secret that is not a job's record.
func EntryOf(secret metav1.ObjectMeta) (Entry, bool) {
	_, isRecord := secret.Annotations[epochAnnotation]
	entry := Entry{
		Name: NameOf(secret), Pod: NameOf(secret), JobID: secret.Labels[pod.JobLabel], Holder: secret.Labels[pod.HolderLabel],
		Epoch: epochOf(secret), Moves: true, Owned: len(secret.OwnerReferences) > 0,
	}
	if name, ok := secret.Annotations[podAnnotation]; ok {
		entry.Pod.Namespace, entry.Pod.Name, _ = strings.Cut(name, "/")
		entry.Moves = false
	}
	return entry, isRecord
}

func epochOf(secret metav1.ObjectMeta) int {
	epoch, _ := strconv.Atoi(secret.Annotations[epochAnnotation])
	return epoch
}
