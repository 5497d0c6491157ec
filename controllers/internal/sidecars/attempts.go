package sidecars

import (
	"encoding/json"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// attemptsAnnotation is on the workload itself; on its template it would cause a rollout.
const attemptsAnnotation = "podrunner.dev/proxy-restarts"

// attempts records a workload's restarts towards one expectation.
type attempts struct {
	Expectation string `json:"expectation"`
	Count       int    `json:"count"`
	// Through is for evictions, where one restart takes many passes: the latest restart covers
	// the pods created up to this time.
	Through time.Time `json:"through,omitzero"`
}

// attemptsOf starts from nothing if the record is unreadable or about another expectation.
func attemptsOf(object metav1.Object, fingerprint string) attempts {
	var recorded attempts
	err := json.Unmarshal([]byte(object.GetAnnotations()[attemptsAnnotation]), &recorded)
	if err != nil || recorded.Expectation != fingerprint || recorded.Count < 0 {
		return attempts{Expectation: fingerprint}
	}
	return recorded
}

func (a attempts) writeTo(object metav1.Object) error {
	text, err := json.Marshal(a)
	if err != nil {
		return err
	}
	annotations := object.GetAnnotations()
	if annotations == nil {
		annotations = map[string]string{}
	}
	annotations[attemptsAnnotation] = string(text)
	object.SetAnnotations(annotations)
	return nil
}
