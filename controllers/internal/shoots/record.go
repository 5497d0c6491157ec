package shoots

import (
	"encoding/json"
	"fmt"
	"strconv"

	gardener "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	runtimev1 "github.com/podrunner/gitlab-runner/controllers/api/runtime/v1"
)

// The record of what a Shoot last got is on the Shoot, as a Runtime may come back from a backup.
const (
	generationAnnotation = "infrastructuremanager.kyma-project.io/runtime-generation"
	specAnnotation       = "podrunner.dev/applied-spec"

	// maxRecord leaves room for others in the 256 KiB that an object's annotations may have.
	maxRecord = 200 << 10
)

// Applied tells whether the Shoot has got the Runtime's present spec. Generations alone cannot,
// since a restored Runtime counts from 1 again.
func Applied(rt *runtimev1.Runtime, shoot *gardener.Shoot) bool {
	if shoot.Annotations[generationAnnotation] != strconv.FormatInt(rt.Generation, 10) {
		return false
	}
	if !HasRecord(shoot) {
		return rt.Status.State != "" // A restored Runtime has no status.
	}
	text, err := encode(&rt.Spec.Shoot)
	return err == nil && text == shoot.Annotations[specAnnotation]
}

// HasRecord tells whether the Shoot says what spec it last got.
func HasRecord(shoot *gardener.Shoot) bool {
	return metav1.HasAnnotation(shoot.ObjectMeta, specAnnotation)
}

// WithRecord returns a copy of the Shoot that is marked as having the Runtime's present spec.
func WithRecord(rt *runtimev1.Runtime, shoot *gardener.Shoot) (*gardener.Shoot, error) {
	text, err := encode(&rt.Spec.Shoot)
	if err != nil {
		return nil, err
	}
	shoot = shoot.DeepCopy()
	metav1.SetMetaDataAnnotation(&shoot.ObjectMeta, IDAnnotation, ID(rt))
	metav1.SetMetaDataAnnotation(&shoot.ObjectMeta, generationAnnotation, strconv.FormatInt(rt.Generation, 10))
	metav1.SetMetaDataAnnotation(&shoot.ObjectMeta, specAnnotation, text)
	return shoot, nil
}

func encode(spec *runtimev1.Shoot) (string, error) {
	text, err := json.Marshal(spec)
	if len(text) > maxRecord {
		return "", fmt.Errorf("%s has %d KiB as JSON; shorten it to %d KiB", shootPath, len(text)>>10, maxRecord>>10)
	}
	return string(text), err
}

// lastApplied is nil if the Shoot has no readable record.
func lastApplied(shoot *gardener.Shoot) *runtimev1.Shoot {
	var spec *runtimev1.Shoot
	if json.Unmarshal([]byte(shoot.Annotations[specAnnotation]), &spec) != nil {
		return nil
	}
	return spec
}
