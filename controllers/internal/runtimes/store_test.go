package runtimes

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	runtimev1 "github.com/podrunner/gitlab-runner/controllers/api/runtime/v1"
)

func TestCRDThatPrunesOurStatusIsNamed(t *testing.T) {
	s := &stored{runtime: &runtimev1.Runtime{ObjectMeta: metav1.ObjectMeta{ResourceVersion: "1"}}}
	next := s.runtime.DeepCopy()
	next.Status.Recovering = true
	answerWithoutStatus := func(client.Object, client.Patch) error { return nil }
	assert.ErrorContains(t, s.patch(next, answerWithoutStatus), "apply the one in deploy/crds")
}
