package controllers

import (
	"fmt"
	"time"

	"github.com/Masterminds/semver/v3"
	gardener "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/urfave/cli/v2"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	runtimev1 "github.com/podrunner/gitlab-runner/controllers/api/runtime/v1"
	"github.com/podrunner/gitlab-runner/controllers/internal/runtimes"
	"github.com/podrunner/gitlab-runner/controllers/internal/shoots"
)

func runtimeCommand() *cli.Command {
	var (
		f                             flagSet
		common                        managerSettings
		settings                      runtimes.Settings
		gardenerKubeconfig, namespace string
	)
	f.text(&gardenerKubeconfig, "gardener-kubeconfig", "", "`FILE` that reaches Gardener (required)", notEmpty)
	f.text(&settings.Shoots.Project, "gardener-project", "", "the project whose namespace, garden-`NAME`, holds the Shoots (required)", dnsLabel)
	f.text(&namespace, "namespace", "", "act only on this namespace's Runtimes (default: all)", optional(dnsLabel))
	declareShoots(&f, &settings.Shoots)

	f.timeout(&settings.Timeouts.Provisioning, "provisioning-timeout", "how long a cluster's creation may take")
	f.timeout(&settings.Timeouts.Upgrade, "upgrade-timeout", "how long an update may take")
	f.timeout(&settings.Timeouts.Deprovisioning, "deprovisioning-timeout", "how long a deletion may take")
	f.interval(&settings.Intervals.Creation, "creation-poll-interval", 60*time.Second, "the wait between looks at a Shoot being created")
	f.interval(&settings.Intervals.Update, "update-poll-interval", 30*time.Second, "the wait between looks at a Shoot being updated")
	f.interval(&settings.Intervals.Deletion, "deletion-poll-interval", 90*time.Second, "the wait between looks at a Shoot being deleted")
	f.interval(&settings.Intervals.Retry, "retry-interval", 15*time.Second, "the wait after a failed API call")
	f.interval(&settings.Intervals.Resync, "resync-interval", 5*time.Minute, "the wait between full reconciliations")
	common.declare(&f)

	return f.command("runtime", "turn each Runtime into a Gardener Shoot, and keep the two in step", func(c *cli.Context) error {
		garden, _, err := loadKubeconfig(gardenerKubeconfig)
		if err != nil {
			return usageError{fmt.Errorf("--gardener-kubeconfig: %w", err)}
		}
		return common.run(c, controller{
			kind:       runtimev1.GroupVersion.WithKind("Runtime"),
			namespaces: []string{namespace},
			types:      runtime.NewSchemeBuilder(runtimev1.AddToScheme, gardener.AddToScheme),
			add: func(mgr manager.Manager, config *rest.Config) error {
				return runtimes.Add(mgr, config, common.withTimeout(garden), settings)
			},
		})
	})
}

func declareShoots(f *flagSet, s *shoots.Settings) {
	f.text(&s.KubernetesVersion, "default-kubernetes-version", "1.34", "for a Runtime that names none", func(version string) error {
		_, err := semver.NewVersion(version)
		return require(err == nil, "must be a version such as 1.34 or 1.34.2")
	})
	f.text(&s.ImageName, "default-image-name", "gardenlinux", "for a worker that names no machine image", notEmpty)
	f.text(&s.ImageVersion, "default-image-version", "1877", "for a worker that names no version of its image", notEmpty)

	s.CloudProfiles = map[string]string{}
	for _, p := range []struct{ provider, profile string }{
		{"aws", "aws"}, {"azure", "az"}, {"gcp", "gcp"}, {"openstack", "converged-cloud-kyma"},
	} {
		f.text(new(string), p.provider+"-cloud-profile", p.profile, "the CloudProfile of "+p.provider+" Shoots", func(profile string) error {
			s.CloudProfiles[p.provider] = profile
			return notEmpty(profile)
		})
	}
	f.text(&s.OpenStack.FloatingPool, "openstack-floating-pool", "FloatingIP-external-kyma-01", "floatingPoolName of new OpenStack Shoots", notEmpty)
	f.text(&s.OpenStack.LoadBalancerProvider, "openstack-load-balancer-provider", "f5", "loadBalancerProvider of new OpenStack Shoots", notEmpty)
	f.text(&s.OpenStack.ExposureClass, "openstack-exposure-class", "", "exposureClassName of new OpenStack Shoots (default: none)", nil)
}
