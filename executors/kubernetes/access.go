package kubernetes

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
)

// ability is something that the executor does if its Role allows.
type ability struct {
	name    string
	rights  []cluster.Right
	without string
	// vital means that jobs fail without it.
	vital bool
	// wanted is nil if every config uses the ability.
	wanted func(*config.Kubernetes) bool
}

var (
	runJobs = &ability{name: "run jobs", vital: true, without: "no job can run", rights: slices.Concat(
		cluster.Rights("", "pods", "create", "get", "delete"),
		cluster.Rights("", "pods/exec", "create"),
		cluster.Rights("", "secrets", "create", "delete"))}
	useWebSockets = &ability{name: "use WebSockets", without: "each job's stream uses SPDY, which takes a megabyte more memory",
		rights: cluster.Rights("", "pods/exec", "get")}
	watchPods = &ability{name: "watch pods", without: "pods are polled, so jobs start later and make more API calls",
		rights: cluster.Rights("", "pods", "list", "watch")}
	bindSecrets = &ability{name: "bind Secrets to pods", without: "jobs start later, and a job's Secret does not go with its pod by itself",
		rights: cluster.Rights("", "secrets", "update")}
	handOver = &ability{name: "hand jobs over", without: "jobs do not survive this runner, and SIGTERM aborts them",
		rights: cluster.Rights("", "secrets", "get", "list", "update")}
	reapPods = &ability{name: "reap pods", without: "a crash during a job's clean-up can leave its pod behind",
		rights: cluster.Rights("", "pods", "list")}
	useLeases = &ability{name: "keep a Lease", without: "the heartbeat is a Secret, not a Lease",
		rights: cluster.Rights("coordination.k8s.io", "leases", "create", "get", "list", "update", "delete")}
	readLogs = &ability{name: "read containers' logs", without: "the output of services is not shown",
		rights: cluster.Rights("", "pods/log", "get")}
	readEvents = &ability{name: "read events", without: "a failed pod's events are not shown",
		rights: cluster.Rights("", "events", "list")}
	keepWarm = &ability{name: "keep a warm pool", without: "there is no warm pool",
		rights: cluster.Rights("", "pods", "list", "watch", "patch"),
		wanted: func(k *config.Kubernetes) bool { return k.WarmPool.Size > 0 }}
	makeBudgets = &ability{name: "make disruption budgets", vital: true, without: "jobs fail, because pod_disruption_budget is set",
		rights: cluster.Rights("policy", "poddisruptionbudgets", "create"),
		wanted: func(k *config.Kubernetes) bool { return k.PodDisruptionBudget }}
	makeNamespaces = &ability{name: "make namespaces", vital: true, without: "jobs fail, because namespace_per_job is set",
		rights: cluster.Rights("", "namespaces", "create", "delete"),
		wanted: func(k *config.Kubernetes) bool { return k.NamespacePerJob }}
	findAccounts = &ability{name: "look for service accounts", vital: true, without: "jobs fail, because resource_availability_check_max_attempts is set",
		rights: slices.Concat(cluster.Rights("", "serviceaccounts", "get"), cluster.Rights("", "secrets", "get")),
		wanted: func(k *config.Kubernetes) bool { return k.ResourceAvailabilityCheckMaxAttempts > 0 }}

	abilities = []*ability{
		runJobs, useWebSockets, watchPods, bindSecrets, handOver, reapPods, useLeases,
		readLogs, readEvents, keepWarm, makeBudgets, makeNamespaces, findAccounts,
	}
)

// access is what the Role allows in the configured namespace.
type access struct {
	wanted  []*ability
	refused []cluster.Right
}

func (e *executor) askAccess(ctx context.Context) (access, error) {
	ctx, stop := context.WithTimeout(ctx, beatTimeout)
	defer stop()
	var a access
	var rights []cluster.Right
	for _, ability := range abilities {
		if ability.wanted != nil && !ability.wanted(e.settings) {
			continue
		}
		a.wanted = append(a.wanted, ability)
		for _, right := range ability.rights {
			if !slices.Contains(rights, right) {
				rights = append(rights, right)
			}
		}
	}
	var err error
	a.refused, err = e.client.Refused(ctx, e.home, rights)
	return a, err
}

func (a access) can(ability *ability) bool {
	return slices.Contains(a.wanted, ability) && a.missing(ability) == ""
}

// missing lists the rights that an ability lacks.
func (a access) missing(ability *ability) string {
	var names []string
	for _, right := range ability.rights {
		if slices.Contains(a.refused, right) {
			names = append(names, right.String())
		}
	}
	return strings.Join(names, ", ")
}

func (e *executor) lack(a access, ability *ability) error {
	return fmt.Errorf("the runner may not %s in namespace %s, so %s; grant that in its Role",
		a.missing(ability), e.home, ability.without)
}
