// Package pod builds the Kubernetes objects of a job. It talks to no cluster.
package pod

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/job"
)

// The containers that every pod has. Users' patches address them by these names.
const (
	BuildContainer  = "build"
	HelperContainer = "helper"
)

const maxProblems = 10

// builder collects problems instead of stopping at one, so that a job's owner
// hears of them together, and each step can return just its part of the pod.
type builder struct {
	runner   *config.Runner
	config   *config.Kubernetes
	spec     *job.Spec
	files    Files
	expander *job.Expander
	stem     string

	out Objects
	// secretKeys finds a private value in out.SecretData.
	secretKeys map[string]string
	// logins are by registryKey. runnersLogins names those from the runner's Docker config.
	logins        map[string]login
	runnersLogins []string
	// jobsLogins names the registries for which the job brings one.
	jobsLogins []string
	// unasked are the logins that credential helpers are still to give, by registryKey.
	unasked        map[string]helperLogin
	helperWarnings int
	problems       []string
}

// Build makes the objects for a job, named by their stem: see Objects.Named.
// An error is a *job.Failure.
func Build(runner *config.Runner, spec *job.Spec, files Files) (*Objects, error) {
	b := newBuilder(runner, spec, files)
	patches := b.patches()
	pod := b.unpatchedPod(patches)
	unpatchedAccount := pod.Spec.ServiceAccountName
	b.applyPatches(&pod.Spec, patches)
	b.isolateHelper(&pod.Spec)
	b.judgeWorkspace(pod)
	b.addTempVolume(&pod.Spec)
	b.askHelpers(imagesOf(&pod.Spec))
	b.dropUnusedLogins(&pod.Spec)
	b.withholdRunnersToken(pod, unpatchedAccount)
	b.noteDeadline(&pod.Spec)
	b.addCompanions(pod)
	b.out.Pod = pod
	b.judgeWarmth(patches)

	if err := b.expander.Err(); err != nil {
		return nil, err
	}
	if len(b.problems) > 0 {
		return nil, job.Failf(job.ConfigurationError, "%s", strings.Join(b.problems, ". Also, "))
	}
	return new(b.out), nil // a pointer into the builder would keep the whole job
}

func newBuilder(runner *config.Runner, spec *job.Spec, files Files) *builder {
	return &builder{
		runner:     runner,
		config:     &runner.Kubernetes,
		spec:       spec,
		files:      files,
		expander:   job.NewExpander(spec.Variables),
		stem:       NameStem(runner, spec.Ticket),
		out:        Objects{Dirs: dirs(&runner.Kubernetes), SecretData: map[string][]byte{}},
		secretKeys: map[string]string{},
	}
}

// unpatchedPod is laid out as GitLab Runner's is, since patches count on positions.
func (b *builder) unpatchedPod(patches []patch) *corev1.Pod {
	k := b.config
	b.out.BearerToken = b.bearerToken()
	b.findLogins()
	meta := b.metadata()
	nodeSelector := b.nodeSelector()
	volumes, mounts := b.volumes()
	services := b.nameServices(patches)
	build, helper := b.buildRole(), b.helperRole(nodeSelector)

	roles := []role{build, helper}
	for _, s := range services {
		roles = append(roles, b.serviceRole(s))
		b.out.ServiceContainers = append(b.out.ServiceContainers, s.name)
		if s.Operators {
			b.out.PrivateServices = append(b.out.PrivateServices, s.name)
		}
	}
	slices.SortFunc(roles[2:], func(a, b role) int { return strings.Compare(a.name, b.name) })

	return &corev1.Pod{
		ObjectMeta: meta,
		Spec: corev1.PodSpec{
			InitContainers:                b.containers(b.initRoles(helper, patches, meta.Annotations), mounts),
			Containers:                    b.containers(roles, mounts),
			Volumes:                       volumes,
			RestartPolicy:                 corev1.RestartPolicyNever,
			ActiveDeadlineSeconds:         b.deadline(),
			TerminationGracePeriodSeconds: clone(k.PodTerminationGracePeriodSeconds),
			Resources:                     b.podResources(),
			ServiceAccountName:            b.serviceAccount(),
			AutomountServiceAccountToken:  clone(k.AutomountServiceAccountToken),
			SecurityContext:               b.podSecurityContext(),
			ImagePullSecrets:              b.pullSecrets(),
			NodeSelector:                  nodeSelector,
			Tolerations:                   b.tolerations(),
			Affinity:                      unlessEmpty(k.Affinity).DeepCopy(),
			PriorityClassName:             k.PriorityClassName,
			SchedulerName:                 k.SchedulerName,
			RuntimeClassName:              unlessEmpty(k.RuntimeClassName),
			HostAliases:                   b.hostAliases(services),
			DNSPolicy:                     b.dnsPolicy(),
			DNSConfig:                     unlessEmpty(k.DNSConfig).DeepCopy(),
		},
	}
}

func (b *builder) failf(format string, args ...any) {
	if len(b.problems) < maxProblems {
		b.problems = appendOnce(b.problems, fmt.Sprintf(format, args...))
	}
}

func (b *builder) warnf(format string, args ...any) {
	b.out.Warnings = appendOnce(b.out.Warnings, fmt.Sprintf(format, args...))
}

func (b *builder) tellOperator(format string, args ...any) {
	b.out.ForOperator = appendOnce(b.out.ForOperator, fmt.Sprintf(format, args...))
}

func (b *builder) notef(format string, args ...any) {
	b.out.Notes = appendOnce(b.out.Notes, fmt.Sprintf(format, args...))
}
