// Package rbac knows what the executor does with each right, and which of them its Role grants.
package rbac

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/featureflags"
)

// Ability is something that the executor does if its Role allows.
type Ability struct {
	Name    string
	rights  []cluster.Right
	without string
	// Vital means that jobs fail without it.
	Vital bool
	// wanted is nil if every config uses the ability.
	wanted func(*config.Runner) bool
	// byJob means that a job can call for the ability where the config does not.
	byJob bool
}

// The abilities.
var (
	RunJobs = &Ability{Name: "run jobs", Vital: true, without: "no job can run", rights: slices.Concat(
		cluster.Rights("", "pods", "create", "get", "delete"),
		cluster.Rights("", "pods/exec", "create"),
		cluster.Rights("", "secrets", "create", "delete"))}
	UseWebSockets = &Ability{Name: "use WebSockets", without: "each job's stream uses SPDY, which takes a megabyte more memory",
		rights: cluster.Rights("", "pods/exec", "get")}
	WatchPods = &Ability{Name: "watch pods", without: "pods are polled, so jobs start later and make more API calls",
		rights: cluster.Rights("", "pods", "list", "watch")}
	BindSecrets = &Ability{Name: "bind Secrets to pods", without: "jobs start later, and a job's Secret does not go with its pod by itself",
		rights: cluster.Rights("", "secrets", "update")}
	HandOver = &Ability{Name: "hand jobs over", without: "jobs do not survive this runner, and SIGTERM aborts them",
		rights: cluster.Rights("", "secrets", "create", "get", "list", "update", "delete")}
	ReapPods = &Ability{Name: "reap pods", without: "a crash during a job's clean-up can leave its pod behind",
		rights: cluster.Rights("", "pods", "list")}
	UseLeases = &Ability{Name: "keep a Lease", without: "the heartbeat is a Secret, not a Lease",
		rights: cluster.Rights("coordination.k8s.io", "leases", "create", "get", "list", "update", "delete")}
	ReadLogs = &Ability{Name: "read containers' logs", without: "the output of services is not shown",
		rights: cluster.Rights("", "pods/log", "get")}
	ReadEvents = &Ability{Name: "read events", without: "a failed pod's events are not shown",
		rights: cluster.Rights("", "events", "list")}
	WatchEvents = &Ability{Name: "watch events", without: "most jobs start a few tenths of a second later",
		rights: cluster.Rights("", "events", "list", "watch")}
	KeepWarm = &Ability{Name: "keep a warm pool", without: "there is no warm pool",
		rights: cluster.Rights("", "pods", "list", "watch", "patch"),
		wanted: func(r *config.Runner) bool { return r.Kubernetes.WarmPool.Size > 0 }}
	KeepHistory = &Ability{Name: "keep the jobs' history", without: "the history stays in this process's memory, where `gitlab-runner usage` cannot see it",
		rights: cluster.Rights("", "configmaps", "create", "list", "watch", "update")}
	ResizePods = &Ability{Name: "resize pods", without: "no running job's memory limit is raised, and warm pods keep their requests",
		rights: cluster.Rights("", "pods/resize", "patch"),
		wanted: func(r *config.Runner) bool { return r.Kubernetes.Sizing.Apply }}
	KeepWorkspaces = &Ability{Name: "keep workspaces", without: "no job gets a workspace",
		rights: slices.Concat(cluster.Rights("", "persistentvolumeclaims", "create", "list", "update", "delete"), WatchPods.rights, HandOver.rights),
		wanted: func(r *config.Runner) bool { return r.Kubernetes.Workspaces.Enabled() }}
	MakeBudgets = &Ability{Name: "make disruption budgets", Vital: true, without: "jobs fail, because pod_disruption_budget is set",
		rights: cluster.Rights("policy", "poddisruptionbudgets", "create"),
		wanted: func(r *config.Runner) bool { return r.Kubernetes.PodDisruptionBudget }}
	MakeNamespaces = &Ability{Name: "make namespaces", Vital: true, without: "jobs fail, because namespace_per_job is set",
		rights: cluster.Rights("", "namespaces", "create", "delete"),
		wanted: func(r *config.Runner) bool { return r.Kubernetes.NamespacePerJob }}
	FindAccounts = &Ability{Name: "look for service accounts", Vital: true, without: "jobs fail, because resource_availability_check_max_attempts is set",
		rights: slices.Concat(cluster.Rights("", "serviceaccounts", "get"), cluster.Rights("", "secrets", "get")),
		wanted: func(r *config.Runner) bool { return r.Kubernetes.ResourceAvailabilityCheckMaxAttempts > 0 }}
	Attach = &Ability{Name: "attach to containers", without: "under FF_KUBERNETES_HONOR_ENTRYPOINT, a job whose entrypoint only opens a shell does not start",
		rights: cluster.Rights("", "pods/attach", "create"), byJob: true,
		wanted: func(r *config.Runner) bool { return r.Flags().On(featureflags.KubernetesHonorEntrypoint) }}
	MakeServices = &Ability{Name: "make Services", without: "a job fails if its image or a service has `ports`",
		rights: cluster.Rights("", "services", "create"), byJob: true,
		wanted: func(*config.Runner) bool { return false }}

	abilities = []*Ability{
		RunJobs, UseWebSockets, WatchPods, BindSecrets, HandOver, ReapPods, UseLeases,
		ReadLogs, ReadEvents, WatchEvents, KeepWarm, KeepHistory, ResizePods, KeepWorkspaces, MakeBudgets, MakeNamespaces, FindAccounts,
		Attach, MakeServices,
	}
)

// Access is what the Role allows in the configured namespace.
type Access struct {
	// Wanted are the abilities that the config has a use for.
	Wanted []*Ability
	// Optional are those that only a job can call for.
	Optional  []*Ability
	namespace string
	refused   []cluster.Right
}

// Ask takes a function such as cluster.Client.Refused.
func Ask(ctx context.Context, runner *config.Runner, refused func(context.Context, string, []cluster.Right) ([]cluster.Right, error)) (Access, error) {
	a := Access{namespace: runner.Kubernetes.EffectiveNamespace()}
	var rights []cluster.Right
	for _, ability := range abilities {
		switch {
		case ability.wanted == nil || ability.wanted(runner):
			a.Wanted = append(a.Wanted, ability)
		case ability.byJob:
			a.Optional = append(a.Optional, ability)
		default:
			continue
		}
		for _, right := range ability.rights {
			if !slices.Contains(rights, right) {
				rights = append(rights, right)
			}
		}
	}
	var err error
	a.refused, err = refused(ctx, a.namespace, rights)
	return a, err
}

// Can reports that an ability is wanted, and has all its rights.
func (a Access) Can(ability *Ability) bool {
	return slices.Contains(a.Wanted, ability) && a.Lack(ability) == nil
}

// Lack names the rights that an ability is refused, or is nil.
func (a Access) Lack(ability *Ability) error {
	var names []string
	for _, right := range ability.rights {
		if slices.Contains(a.refused, right) {
			names = append(names, right.String())
		}
	}
	if len(names) == 0 {
		return nil
	}
	return fmt.Errorf("the runner may not %s in namespace %s, so %s; grant that in its Role", strings.Join(names, ", "), a.namespace, ability.without)
}
