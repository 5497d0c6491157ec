package pod

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/podrunner/gitlab-runner/common/job"
)

var dnsPolicies = map[string]corev1.DNSPolicy{
	"":                            corev1.DNSClusterFirst,
	"cluster-first":               corev1.DNSClusterFirst,
	"cluster-first-with-host-net": corev1.DNSClusterFirstWithHostNet,
	"default":                     corev1.DNSDefault,
	"none":                        corev1.DNSNone,
}

func (b *builder) dnsPolicy() corev1.DNSPolicy {
	policy, known := dnsPolicies[b.config.DNSPolicy]
	if !known {
		b.tellOperator("The runner's dns_policy %q is unknown, so the pod gets cluster-first.", b.config.DNSPolicy)
		return corev1.DNSClusterFirst
	}
	return policy
}

// hostAliases points the services' names at the pod itself.
func (b *builder) hostAliases(services []service) (all []corev1.HostAlias) {
	var names []string
	for _, s := range services {
		if len(s.Image.Ports) > 0 {
			continue
		}
		if name := imageHostname(s.Image.Name); len(content.IsDNS1123Subdomain(name)) == 0 {
			names = appendOnce(names, name)
		}
		for _, alias := range s.aliases {
			if len(content.IsDNS1123Subdomain(alias)) > 0 {
				b.failf("the alias %.100q of the service %s is not a host name; use lower-case letters, digits, - and .", alias, s.Image.Name)
			}
			names = appendOnce(names, alias)
		}
	}
	if len(names) > 0 {
		all = append(all, corev1.HostAlias{IP: "127.0.0.1", Hostnames: names})
	}
	for _, alias := range b.config.HostAliases {
		all = append(all, *alias.DeepCopy())
	}
	return all
}

// imageHostname turns registry:5000/group/app:1 into registry-group-app.
func imageHostname(image string) string {
	name, _, _ := strings.Cut(image, "@")
	parts := strings.Split(name, "/")
	for i := range parts {
		parts[i], _, _ = strings.Cut(parts[i], ":")
	}
	return strings.Join(parts, "-")
}

func containerPorts(image job.Image) (ports []corev1.ContainerPort) {
	for _, port := range image.Ports {
		ports = appendOnce(ports, corev1.ContainerPort{ContainerPort: port.Number})
	}
	return ports
}
