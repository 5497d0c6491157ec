package pod

import (
	"cmp"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podrunner/gitlab-runner/common/config"
)

const (
	repoVolume    = "repo"
	scriptsVolume = "scripts"
	logsVolume    = "logs"
	planVolume    = "podrunner-plan"
	tempVolume    = "podrunner-temp"
)

// volume is a configured volume of any kind.
type volume struct {
	config.Mount
	propagation string
	source      corev1.VolumeSource
}

// volumes returns the pod's volumes, and the mounts that every container starts with.
func (b *builder) volumes() (volumes []corev1.Volume, mounts []corev1.VolumeMount) {
	mounts = []corev1.VolumeMount{{Name: scriptsVolume, MountPath: b.out.Dirs.Scripts}, {Name: logsVolume, MountPath: b.out.Dirs.Logs}}
	own := []string{repoVolume, scriptsVolume, logsVolume}
	for _, v := range b.configuredVolumes() {
		mount := b.mount(v)
		mounts = append(mounts, mount)
		if path.Join("/", mount.MountPath) == b.spec.BuildsDir {
			own = []string{scriptsVolume, logsVolume}
		}
		switch twin := slices.IndexFunc(volumes, func(other corev1.Volume) bool { return other.Name == v.Name }); {
		case twin < 0:
			volumes = append(volumes, corev1.Volume{Name: v.Name, VolumeSource: *v.source.DeepCopy()})
		case !equality.Semantic.DeepEqual(volumes[twin].VolumeSource, v.source):
			b.failf("two of the runner's volumes are named %q; rename one", v.Name)
		}
	}
	for _, v := range volumes {
		if slices.Contains(own, v.Name) || v.Name == planVolume || v.Name == tempVolume || v.Name == WorkspaceVolume {
			b.failf("the volume name %q is taken by one of the pod's own; rename it in the runner's config", v.Name)
		}
	}
	for _, name := range own {
		volumes = append(volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
	}
	if own[0] == repoVolume {
		mounts = append(mounts, corev1.VolumeMount{Name: repoVolume, MountPath: b.spec.BuildsDir})
	}
	return volumes, mounts
}

func (b *builder) configuredVolumes() (all []volume) {
	configured := b.config.Volumes
	for _, v := range configured.HostPath {
		source := corev1.HostPathVolumeSource{Path: cmp.Or(v.HostPath, v.MountPath)}
		all = append(all, volume{v.Mount, v.MountPropagation, corev1.VolumeSource{HostPath: &source}})
	}
	for _, v := range configured.Secret {
		source := corev1.SecretVolumeSource{SecretName: v.Name, Items: items(v.Items)}
		all = append(all, volume{v.Mount, "", corev1.VolumeSource{Secret: &source}})
	}
	for _, v := range configured.PVC {
		b.checkProjectVariables("name", v.Name)
		v.Name = b.expander.Expand(v.Name)
		source := corev1.PersistentVolumeClaimVolumeSource{ClaimName: v.Name}
		all = append(all, volume{v.Mount, v.MountPropagation, corev1.VolumeSource{PersistentVolumeClaim: &source}})
	}
	for _, v := range configured.ConfigMap {
		source := corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: v.Name}, Items: items(v.Items)}
		all = append(all, volume{v.Mount, "", corev1.VolumeSource{ConfigMap: &source}})
	}
	for _, v := range configured.EmptyDir {
		source := corev1.EmptyDirVolumeSource{Medium: corev1.StorageMedium(v.Medium), SizeLimit: b.sizeLimit(v)}
		all = append(all, volume{v.Mount, v.MountPropagation, corev1.VolumeSource{EmptyDir: &source}})
	}
	for _, v := range configured.CSI {
		source := corev1.CSIVolumeSource{Driver: v.Driver, FSType: &v.FSType, ReadOnly: &v.ReadOnly, VolumeAttributes: v.VolumeAttributes}
		all = append(all, volume{v.Mount, "", corev1.VolumeSource{CSI: &source}})
	}
	for _, v := range configured.NFS {
		source := corev1.NFSVolumeSource{Server: v.Server, Path: v.Path, ReadOnly: v.ReadOnly}
		all = append(all, volume{v.Mount, "", corev1.VolumeSource{NFS: &source}})
	}
	return all
}

func items(paths map[string]string) (list []corev1.KeyToPath) {
	for _, key := range sortedKeys(paths) {
		list = append(list, corev1.KeyToPath{Key: key, Path: paths[key]})
	}
	return list
}

func (b *builder) sizeLimit(v config.EmptyDirVolume) *resource.Quantity {
	if v.SizeLimit == "" {
		return nil
	}
	limit, err := config.ParseQuantity(v.SizeLimit)
	if err != nil {
		b.tellOperator("The volume %s has no size limit: its size_limit, %q, is %v.", v.Name, v.SizeLimit, err)
		return nil
	}
	return &limit
}

// MayBeSlow reports a volume of the config or of a patch, for which a pod can wait.
func MayBeSlow(v corev1.Volume) bool {
	return v.Name != planVolume && v.EmptyDir == nil && v.Projected == nil && v.DownwardAPI == nil
}
