package replicas

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/jobstore"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
)

// object is a pod or a Secret of some replica of this runner.
type object struct {
	kind cluster.Kind
	meta metav1.ObjectMeta
}

// findings are what a list of objects calls for.
type findings struct {
	// orphans are the jobs that need a runner.
	orphans []jobstore.Entry
	// leftovers belong to no job.
	leftovers []object
	// undecided means that some object can be judged only once its job has been taken over.
	undecided bool
}

// sortOut needs to know whether an object's holder has stopped looking after it.
func sortOut(objects []object, abandoned func(name types.NamespacedName, holder string) bool, now time.Time) (found findings) {
	current := map[string]jobstore.Entry{}
	for _, o := range objects {
		if entry, ok := jobstore.EntryOf(o.meta); ok && o.kind == cluster.Secrets {
			if other, twice := current[entry.JobID]; !twice || outranks(entry, other, abandoned) {
				current[entry.JobID] = entry
			}
		}
	}
	inUse, orphaned := map[types.NamespacedName]bool{}, map[string]bool{}
	for id, entry := range current {
		inUse[entry.Name], inUse[entry.Pod] = true, true
		if abandoned(entry.Name, entry.Holder) {
			found.orphans, orphaned[id] = append(found.orphans, entry), true
		}
	}
	slices.SortFunc(found.orphans, func(a, b jobstore.Entry) int { return cmp.Compare(a.JobID, b.JobID) })

	for _, o := range objects {
		name, going := jobstore.NameOf(o.meta), o.meta.DeletionTimestamp != nil && !o.meta.DeletionTimestamp.After(now)
		// A record keeps the name of the job's first pod, which does not make that pod the job's.
		replaced := o.kind == cluster.Pods && o.meta.Labels[pod.JobLabel] != "" && current[o.meta.Labels[pod.JobLabel]].Pod != name
		switch {
		case inUse[name] && !replaced, going, !abandoned(name, o.meta.Labels[pod.HolderLabel]):
		case o.kind == cluster.Pods && orphaned[o.meta.Labels[pod.JobLabel]]:
			// Its holder may have given it the job since the record was listed.
			found.undecided = true
		default:
			found.leftovers = append(found.leftovers, o)
		}
	}
	return found
}

// outranks picks between two records of one job, which a runner of format 1 has while it replaces a pod.
func outranks(a, b jobstore.Entry, abandoned func(types.NamespacedName, string) bool) bool {
	rank := func(e jobstore.Entry) (rank int) {
		for _, good := range []bool{!abandoned(e.Name, e.Holder), !e.Moves, e.Owned} {
			if rank *= 2; good {
				rank++
			}
		}
		return rank
	}
	return cmp.Or(cmp.Compare(a.Epoch, b.Epoch), cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Name.Name, b.Name.Name)) > 0
}
