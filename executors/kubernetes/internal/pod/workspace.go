package pod

import (
	"cmp"
	"encoding/json"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/wire"
)

// WorkspaceVolume takes the place of the builds directory's volume in a pod with a workspace.
const WorkspaceVolume = "podrunner-workspace"

// nobody is the group of a workspace whose pod names no user and no group.
const nobody = 65534

// Workspace is one use of a PersistentVolumeClaim by one pod.
type Workspace struct {
	Claim string `json:"claim"`
	// Use is unique, while the names of claims come back. The claim and the pod both have it.
	Use string `json:"use"`
	// New means that the claim had no volume yet.
	New bool `json:"new,omitempty"`
	// Key is the claim's.
	Key string `json:"key,omitempty"`
}

// judgeWorkspace runs after the patches, which may have changed the volumes.
func (b *builder) judgeWorkspace(pod *corev1.Pod) {
	if b.spec.Workspace == nil {
		return
	}
	request, obstacle := *b.spec.Workspace, b.obstacleToWorkspace(pod)
	if obstacle != "" {
		b.tellOperator("Jobs get no workspace, since %s.", obstacle)
	} else if home := b.config.EffectiveNamespace(); pod.Namespace != home {
		obstacle = "they are in the namespace " + home + ", and the job has chosen another"
	}
	request.Refusal = cmp.Or(request.Refusal, obstacle)
	b.out.Workspace = &request
}

// obstacleToWorkspace finds one in the config.
func (b *builder) obstacleToWorkspace(pod *corev1.Pod) string {
	if b.config.NamespacePerJob {
		return "the runner's config has namespace_per_job, and a pod can use no claim of another namespace"
	}
	for _, c := range allContainers(&pod.Spec) {
		for _, m := range c.VolumeMounts {
			inBuilds := strings.HasPrefix(path.Join("/", m.MountPath)+"/", strings.TrimSuffix(b.spec.BuildsDir, "/")+"/")
			ours := c.Name == BuildContainer || c.Name == HelperContainer
			whole := m.Name == repoVolume && m.SubPath == "" && m.SubPathExpr == "" && path.Join("/", m.MountPath) == b.spec.BuildsDir
			if ours && inBuilds && !whole || m.Name == repoVolume && (m.SubPath != "" || m.SubPathExpr != "") {
				return "the runner's config mounts the volume " + m.Name + " in builds_dir"
			}
		}
	}
	plain := func(v corev1.Volume) bool {
		return v.Name == repoVolume && v.EmptyDir != nil && *v.EmptyDir == corev1.EmptyDirVolumeSource{}
	}
	if !slices.ContainsFunc(pod.Spec.Volumes, plain) {
		return "the runner's config gives builds_dir a volume of its own"
	}
	lasting := func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil || v.CSI != nil }
	if needsFSGroup(&pod.Spec) && slices.ContainsFunc(pod.Spec.Volumes, lasting) {
		return "a helper that is not root needs fs_group for one, and that changes the group of the pod's other volumes too: set it in pod_security_context if they may change"
	}
	return ""
}

// WantsWorkspace reports that the job is to get one, if one can be had.
func (o *Objects) WantsWorkspace() bool { return o.Workspace != nil && o.Workspace.Refusal == "" }

// RunsBeforeHelper reports that the pod starts other code than ours, which would not wait for the helper to check builds_dir.
func (o *Objects) RunsBeforeHelper() bool {
	return len(allContainers(&o.Pod.Spec)) > 2 || o.AgentOnStdin || o.HelperOnStdin
}

// WorkspaceFit is equal for pods that can use the same volume: they run on the same nodes, and as the same users.
func (o *Objects) WorkspaceFit() string {
	spec := &o.Pod.Spec
	fit := struct {
		NodeSelector map[string]string
		Affinity     *corev1.NodeAffinity
		Tolerations  []corev1.Toleration
		Helper       account
		FSGroup      *int64
	}{spec.NodeSelector, cmp.Or(spec.Affinity, &corev1.Affinity{}).NodeAffinity, spec.Tolerations, helpersAccount(spec), cmp.Or(spec.SecurityContext, &corev1.PodSecurityContext{}).FSGroup}
	text, _ := json.Marshal(fit) // It holds only plain values.
	return string(text)
}

// MountWorkspace changes the pod, so it is for a copy from Named.
func (o *Objects) MountWorkspace(w Workspace) {
	spec := &o.Pod.Spec
	o.Pod.Labels[WorkspaceLabel] = w.Use
	for i, v := range spec.Volumes {
		if v.Name == repoVolume {
			source := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: w.Claim}
			spec.Volumes[i] = corev1.Volume{Name: WorkspaceVolume, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: source}}
		}
	}
	for _, c := range allContainers(spec) {
		for i := range c.VolumeMounts {
			if m := &c.VolumeMounts[i]; m.Name == repoVolume {
				m.Name, m.SubPath = WorkspaceVolume, wire.WorkspaceBuilds
			}
		}
	}
	helper := findContainer(spec, HelperContainer)
	helper.VolumeMounts = append(helper.VolumeMounts, corev1.VolumeMount{Name: WorkspaceVolume, MountPath: o.Dirs.Workspace()})

	spec.SecurityContext = cmp.Or(spec.SecurityContext, &corev1.PodSecurityContext{})
	// With the default policy, the kubelet would change every file's mode at each mount.
	spec.SecurityContext.FSGroupChangePolicy = new(corev1.FSGroupChangeOnRootMismatch)
	if as := helpersAccount(spec); needsFSGroup(spec) {
		spec.SecurityContext.FSGroup = new(*cmp.Or(as.Group, as.User, new(int64(nobody))))
	}
}

// needsFSGroup reports that the helper could not write a new volume, which belongs to root.
func needsFSGroup(spec *corev1.PodSpec) bool {
	return helpersAccount(spec).NonRoot && (spec.SecurityContext == nil || spec.SecurityContext.FSGroup == nil)
}

// account is whom a container runs as, as far as the pod says.
type account struct {
	User, Group *int64
	NonRoot     bool
}

func helpersAccount(spec *corev1.PodSpec) account {
	own := cmp.Or(findContainer(spec, HelperContainer).SecurityContext, &corev1.SecurityContext{})
	pods := cmp.Or(spec.SecurityContext, &corev1.PodSecurityContext{})
	as := account{User: cmp.Or(own.RunAsUser, pods.RunAsUser), Group: cmp.Or(own.RunAsGroup, pods.RunAsGroup)}
	as.NonRoot = as.User != nil && *as.User != 0 || *cmp.Or(own.RunAsNonRoot, pods.RunAsNonRoot, new(false))
	return as
}
