package pod

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/featureflags"
)

const maxAliases = 100

type service struct {
	job.Container
	name    string
	aliases []string
}

// nameServices calls each service by its first alias that is free, else svc-N.
func (b *builder) nameServices(patches []patch) []service {
	taken := map[string]bool{BuildContainer: true, HelperContainer: true, initPermissions: true, initCollector: true}
	// A job's service that took the name of a patched-in container would be
	// merged with it, and run the job's command with that container's rights.
	patchedIn := addedContainers(patches)
	claim := func(s *service, name string) {
		if s.name == "" && !taken[name] && (s.FromConfig || !patchedIn[name]) && len(content.IsDNS1123Label(name)) == 0 {
			s.name, taken[name] = name, true
		}
	}

	services := make([]service, len(b.spec.Services))
	unnamed := 0
	for i, c := range b.spec.Services {
		s := service{Container: c, aliases: b.aliases(c.Image)}
		for _, alias := range s.aliases {
			claim(&s, alias)
		}
		for ; s.name == ""; unnamed++ {
			claim(&s, fmt.Sprintf("svc-%d", unnamed))
		}
		services[i] = s
	}
	return services
}

func (b *builder) aliases(image job.Image) []string {
	aliases := image.Aliases()
	if len(aliases) > maxAliases {
		b.failf("the service %s has more than %d aliases", image.Name, maxAliases)
		return nil
	}
	return aliases
}

func (b *builder) serviceRole(s service) role {
	if !s.FromConfig {
		b.checkAllowed("service", s.Image.Name, "allowed_services", b.config.AllowedServices)
	}
	r := role{
		name:         s.name,
		image:        s.Image,
		env:          s.Env,
		pullPolicies: b.pullPoliciesOrAlways(s.Image),
		resources:    b.resources(s.name, "service_", b.config.ServiceResources, s.Image.Variables),
		security:     b.config.ServiceContainerSecurityContext,
		command:      slices.Clone(s.Image.Entrypoint),
		args:         slices.Clone(s.Image.Command),
	}
	// Kubernetes cannot clear an entrypoint, only replace it.
	if isCleared(r.command) {
		r.command, r.args = r.args, nil
	}
	// A job that turns the flag on does not change how the owner's services start.
	const flag = featureflags.KubernetesHonorEntrypoint
	if len(r.command)+len(r.args) > 0 && b.spec.Flags.On(flag) && (!s.FromConfig || b.runner.Flags().On(flag)) {
		b.warnf("The service %s starts as its image says: %s sets its entrypoint and command aside.", s.Image.ServiceName(), flag)
		r.command, r.args = nil, nil
	}
	return r
}
