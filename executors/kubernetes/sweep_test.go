package kubernetes

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestInventorySort(t *testing.T) {
	object := func(name, job, holder string, epoch int) metav1.PartialObjectMetadata {
		return metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
			Name: name, Labels: map[string]string{jobLabel: job, holderLabel: holder},
			Annotations: map[string]string{epochAnnotation: strconv.Itoa(epoch)},
		}}
	}
	going := object("going", "7", "dead", 0)
	going.DeletionTimestamp = &metav1.Time{Time: time.Now().Add(-time.Second)}
	found := inventory{
		namespace: "ci",
		secrets: []metav1.PartialObjectMetadata{
			object("running", "1", "alive", 0),
			object("orphan", "2", "dead", 0),
			object("no-pod-yet", "3", "dead", 0),
			object("replaced", "4", "dead", 0), object("replacement", "4", "dead", 1),
			object("adopted", "5", "alive", 1),
		},
		pods: []metav1.PartialObjectMetadata{
			object("running", "1", "alive", 0), object("orphan", "2", "dead", 0), object("adopted", "5", "dead", 0),
			object("over", "6", "dead", 0), going,
			object("warm", "", "alive", 0), object("forgotten-warm", "", "dead", 0),
		},
	}
	jobs, leftovers := found.sort(func(object metav1.Object) bool { return object.GetLabels()[holderLabel] == "dead" })
	assert.Equal(t, []string{"orphan", "no-pod-yet", "replacement"}, jobs)
	assert.Equal(t, []leftover{
		{secretsResource, "ci", "replaced"}, {podsResource, "ci", "replaced"},
		{podsResource, "ci", "over"}, {podsResource, "ci", "forgotten-warm"},
	}, leftovers)
}
