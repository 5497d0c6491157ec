package replicas

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
)

func objectOf(kind cluster.Kind, name, job, holder string) object {
	meta := metav1.ObjectMeta{Namespace: "ci", Name: name, Labels: map[string]string{pod.RunnerLabel: "runner", pod.HolderLabel: holder}}
	if job != "" {
		meta.Labels[pod.JobLabel] = job
	}
	return object{kind, meta}
}

func podOf(name, job, holder string) object { return objectOf(cluster.Pods, name, job, holder) }

// recordOf is of format 1 if it names no pod.
func recordOf(name, job, holder, epoch, podName string) object {
	record := objectOf(cluster.Secrets, name, job, holder)
	record.meta.Annotations = map[string]string{"podrunner.dev/epoch": epoch}
	if podName != "" {
		record.meta.Annotations["podrunner.dev/pod"] = "ci/" + podName
	}
	return record
}

func TestSortOut(t *testing.T) {
	going := podOf("p", "1", "dead")
	going.meta.DeletionTimestamp = &metav1.Time{}
	for name, c := range map[string]struct {
		objects []object
		wanted  string
	}{
		"a living replica's job":                      {[]object{recordOf("a", "1", "alive", "0", "a"), podOf("a", "1", "alive")}, ""},
		"a dead one's":                                {[]object{recordOf("a", "1", "dead", "0", "a"), podOf("a", "1", "dead")}, "adopt:a"},
		"one that has been adopted":                   {[]object{recordOf("a", "1", "alive", "1", "b"), podOf("b", "1", "dead"), objectOf(cluster.Secrets, "b", "", "dead")}, ""},
		"a job that is over":                          {[]object{podOf("a", "1", "dead"), objectOf(cluster.Secrets, "a", "", "dead")}, "pods/a secrets/a"},
		"a pod on its way out":                        {[]object{going}, ""},
		"warm pods":                                   {[]object{podOf("a", "", "alive"), podOf("b", "", "dead")}, "pods/b"},
		"a replaced first pod":                        {[]object{recordOf("a", "1", "alive", "1", "b"), podOf("a", "1", "dead")}, "pods/a"},
		"a pod that may just have been given the job": {[]object{recordOf("a", "1", "dead", "0", "a"), podOf("warm", "1", "dead")}, "adopt:a undecided"},
		"format 1 in mid-replacement":                 {[]object{recordOf("a", "1", "dead", "0", ""), recordOf("b", "1", "dead", "1", "")}, "adopt:b secrets/a"},
		"and taken over at that moment":               {[]object{recordOf("a", "1", "alive", "1", "a"), recordOf("b", "1", "dead", "1", "")}, "secrets/b"},
		"by a replica that has died since":            {[]object{recordOf("a", "1", "dead", "1", "a"), recordOf("b", "1", "dead", "1", "")}, "adopt:a secrets/b"},
	} {
		found := sortOut(c.objects, func(_ types.NamespacedName, holder string) bool { return holder == "dead" }, time.Now())
		var got []string
		for _, orphan := range found.orphans {
			got = append(got, "adopt:"+orphan.Name.Name)
		}
		for _, leftover := range found.leftovers {
			got = append(got, string(leftover.kind)+"/"+leftover.meta.Name)
		}
		if found.undecided {
			got = append(got, "undecided")
		}
		assert.Equal(t, c.wanted, strings.Join(got, " "), name)
	}
}
