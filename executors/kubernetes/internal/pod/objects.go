package pod

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/wire"
)

// Objects is all that one job needs in the cluster. It is stored as JSON, so
// that another runner can place the job again.
type Objects struct {
	Pod      *corev1.Pod                   `json:"pod"`
	Services []*corev1.Service             `json:"services,omitempty"`
	Budget   *policyv1.PodDisruptionBudget `json:"budget,omitempty"`
	// Namespace is set if the job has one of its own.
	Namespace *corev1.Namespace `json:"namespace,omitempty"`
	// SecretData goes into a Secret with the pod's name: registry credentials,
	// and the private values of the containers' environments.
	SecretData map[string][]byte `json:"secret_data,omitempty"`

	Dirs wire.Dirs `json:"dirs"`
	// BearerToken is the job's own token for the API server, if it may bring one.
	BearerToken string `json:"bearer_token,omitempty"`
	// ServiceContainers names the container of each of the Spec's services, in their order.
	ServiceContainers []string `json:"service_containers,omitempty"`
	// PrivateServices are those of them that the runner's config defines. The job sees none of their output.
	PrivateServices []string `json:"private_services,omitempty"`
	// TempVolume is the plan's.
	TempVolume string `json:"temp_volume,omitempty"`
	// AgentOnStdin means that the build container starts with an entrypoint,
	// which may ignore its arguments and open a shell instead.
	AgentOnStdin bool `json:"agent_on_stdin,omitempty"`
	// HelperOnStdin is the same for the helper container.
	HelperOnStdin bool `json:"helper_on_stdin,omitempty"`
	// SparePullPolicies holds, by container, the policies that are still to be tried.
	SparePullPolicies map[string][]corev1.PullPolicy `json:"spare_pull_policies,omitempty"`
	Sizing            Sizing                         `json:"sizing,omitzero"`
	// OwnMemoryLimits names the containers whose memory limit comes from a variable.
	OwnMemoryLimits []string `json:"own_memory_limits,omitempty"`

	// Notes and Warnings are for the job's log.
	Notes    []string `json:"notes,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	// ForOperator are warnings about the config, which the job's owner cannot act on.
	ForOperator []string `json:"-"`

	// Workspace is nil if the runner keeps none. Pod never mounts one: see MountWorkspace.
	Workspace *job.WorkspaceRequest `json:"-"`

	warmth warmth
}

// SuffixLength is the most that a name has room for.
const SuffixLength = 8

// Named returns a deep copy in which every name, and every reference to the
// Secret, ends in "-" and the suffix.
func (o *Objects) Named(suffix string) *Objects {
	named := o.deepCopy()
	stem, name := o.Pod.Name, o.Pod.Name+"-"+suffix
	named.Pod.Name = name
	for _, reference := range secretReferences(&named.Pod.Spec) {
		if *reference == stem {
			*reference = name
		}
	}
	if _, selected := named.Pod.Labels[nameLabel]; selected {
		named.Pod.Labels[nameLabel] = name
	}
	for _, service := range named.Services {
		service.Name += "-" + suffix
		service.Spec.Selector[nameLabel] = name
	}
	if named.Budget != nil {
		named.Budget.Name = name + budgetSuffix
		named.Budget.Spec.Selector.MatchLabels[nameLabel] = name
	}
	return named
}

// WithNextPullPolicy returns a copy in which a container that has a spare pull policy uses it.
func (o *Objects) WithNextPullPolicy(container string) *Objects {
	next := o.deepCopy()
	if spare, c := next.SparePullPolicies[container], findContainer(&next.Pod.Spec, container); len(spare) > 0 && c != nil {
		c.ImagePullPolicy, next.SparePullPolicies[container] = spare[0], spare[1:]
	}
	return next
}

func (o *Objects) deepCopy() *Objects {
	c := *o
	c.Pod, c.Budget, c.Namespace = o.Pod.DeepCopy(), o.Budget.DeepCopy(), o.Namespace.DeepCopy()
	c.Services = nil
	for _, service := range o.Services {
		c.Services = append(c.Services, service.DeepCopy())
	}
	c.SecretData, c.SparePullPolicies = cloneLists(o.SecretData), cloneLists(o.SparePullPolicies)
	c.ServiceContainers, c.Notes, c.Warnings = slices.Clone(o.ServiceContainers), slices.Clone(o.Notes), slices.Clone(o.Warnings)
	c.PrivateServices, c.OwnMemoryLimits = slices.Clone(o.PrivateServices), slices.Clone(o.OwnMemoryLimits)
	return &c
}

func cloneLists[T any](table map[string][]T) map[string][]T {
	table = maps.Clone(table)
	for key, list := range table {
		table[key] = slices.Clone(list)
	}
	return table
}

// secretReferences points to each place where the pod may name the job's Secret.
func secretReferences(spec *corev1.PodSpec) (names []*string) {
	for i := range spec.ImagePullSecrets {
		names = append(names, &spec.ImagePullSecrets[i].Name)
	}
	for _, volume := range spec.Volumes {
		if volume.Secret != nil {
			names = append(names, &volume.Secret.SecretName)
		}
	}
	for _, c := range allContainers(spec) {
		for _, env := range c.Env {
			if env.ValueFrom != nil && env.ValueFrom.SecretKeyRef != nil {
				names = append(names, &env.ValueFrom.SecretKeyRef.Name)
			}
		}
	}
	return names
}

func allContainers(spec *corev1.PodSpec) (all []*corev1.Container) {
	for _, list := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range list {
			all = append(all, &list[i])
		}
	}
	return all
}

func findContainer(spec *corev1.PodSpec, name string) *corev1.Container {
	for _, c := range allContainers(spec) {
		if c.Name == name {
			return c
		}
	}
	return nil
}
