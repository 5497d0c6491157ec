package pod

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const (
	// nameLabel selects one pod. The stem does not: replicas of a runner share it.
	nameLabel    = ownDomain + "/pod"
	budgetSuffix = "-pdb"
)

// addCompanions makes the objects that come and go with the pod.
func (b *builder) addCompanions(pod *corev1.Pod) {
	selector := func() map[string]string {
		pod.Labels[nameLabel] = pod.Name
		return map[string]string{nameLabel: pod.Name}
	}
	if b.config.NamespacePerJob {
		b.out.Namespace = &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: pod.Namespace}}
	}
	if b.config.PodDisruptionBudget {
		b.out.Budget = &policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Name: pod.Name + budgetSuffix, Namespace: pod.Namespace},
			Spec: policyv1.PodDisruptionBudgetSpec{
				MinAvailable: new(intstr.FromInt32(1)),
				Selector:     &metav1.LabelSelector{MatchLabels: selector()},
			},
		}
	}
	for i, name := range slices.Concat([]string{BuildContainer}, b.out.ServiceContainers) {
		image := b.spec.Build.Image
		if i > 0 {
			image = b.spec.Services[i-1].Image
		}
		if len(image.Ports) == 0 {
			continue
		}
		service := &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Name: strings.TrimRight(cut("proxy-"+name, maxStem), "-"), Namespace: pod.Namespace},
			Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeClusterIP, Selector: selector()},
		}
		for _, port := range containerPorts(image) {
			number := port.ContainerPort
			service.Spec.Ports = append(service.Spec.Ports,
				corev1.ServicePort{Name: fmt.Sprintf("port-%d", number), Port: number, TargetPort: intstr.FromInt32(number)})
		}
		b.out.Services = append(b.out.Services, service)
	}
}
