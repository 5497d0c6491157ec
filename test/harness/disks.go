//go:build linux

package harness

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrunner/gitlab-runner/test/cluster"
)

// OfferDisks makes a storage class with that many volumes of 100Gi, and grants the runner the rights for workspaces.
// Like a cloud's disks, they belong to root, are bound only once a pod wants them, and each serves one claim.
// Call it once, before the runner starts. The folders hold the volumes' files.
func (s *Env) OfferDisks(count int) (class string, folders []string) {
	s.t.Helper()
	class = s.Namespace
	s.Grant(append(SmallestRole(), Rule("", "persistentvolumeclaims", "create list update delete"))...)
	classes, volumes := s.Client.StorageV1().StorageClasses(), s.Client.CoreV1().PersistentVolumes()
	_, err := classes.Create(s.t.Context(), &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: class}, Provisioner: "kubernetes.io/no-provisioner",
		VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
	}, metav1.CreateOptions{})
	require.NoError(s.t, err)
	s.t.Cleanup(func() {
		ctx := context.Background()
		assert.NoError(s.t, volumes.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: "class=" + class}))
		assert.NoError(s.t, classes.Delete(ctx, class, metav1.DeleteOptions{}))
	})

	onTheNode := corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{
		{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{cluster.NodeName}},
	}}}}
	for i := range count {
		// They go with the cluster's state, since the kubelet may still have them mounted when the test ends.
		name := fmt.Sprintf("%s-%d", class, i)
		folder := filepath.Join(cluster.Dir(), "disks", name)
		require.NoError(s.t, os.MkdirAll(folder, 0o755))
		require.NoError(s.t, os.Mkdir(filepath.Join(folder, "lost+found"), 0o700))
		_, err := volumes.Create(s.t.Context(), &corev1.PersistentVolume{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"class": class}},
			Spec: corev1.PersistentVolumeSpec{
				StorageClassName: class, Capacity: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("100Gi")},
				AccessModes:            []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
				PersistentVolumeSource: corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: folder}},
				NodeAffinity:           &corev1.VolumeNodeAffinity{Required: &onTheNode},
			},
		}, metav1.CreateOptions{})
		require.NoError(s.t, err)
		folders = append(folders, folder)
	}
	return class, folders
}

// Claims lists the namespace's PersistentVolumeClaims.
func (s *Env) Claims() []corev1.PersistentVolumeClaim {
	s.t.Helper()
	claims, err := s.Client.CoreV1().PersistentVolumeClaims(s.Namespace).List(s.t.Context(), metav1.ListOptions{})
	require.NoError(s.t, err)
	return claims.Items
}
