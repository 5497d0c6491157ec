package pod

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Account is the service account that a pod runs as.
func Account(pod *corev1.Pod) types.NamespacedName {
	return types.NamespacedName{Namespace: pod.Namespace, Name: cmp.Or(pod.Spec.ServiceAccountName, pod.Spec.DeprecatedServiceAccount, "default")}
}

// withholdRunnersToken keeps the runner's rights from a job that has come by its account
// without the config naming it: by default, or through a variable.
func (b *builder) withholdRunnersToken(pod *corev1.Pod, unpatched string) {
	account := Account(pod)
	named := account.Name == b.config.ServiceAccount || account.Name != cmp.Or(unpatched, "default")
	if mounts := pod.Spec.AutomountServiceAccountToken; account != b.files.account || named || mounts != nil && !*mounts {
		return
	}
	pod.Spec.AutomountServiceAccountToken = new(false)
	b.tellOperator("Jobs get no token for the service account %s, which is the runner's own. Name the jobs' account in service_account", account)
}
