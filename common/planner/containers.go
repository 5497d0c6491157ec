package planner

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/featureflags"
)

// containers returns the build container, and the config's services followed by the job's.
func (p *planner) containers() (build job.Container, services []job.Container, err error) {
	build = p.container(p.Payload.Image, false)
	if build.Image.Name == "" {
		image := p.Payload.Image
		image.Name = p.Runner.Kubernetes.Image
		build = p.container(image, true)
	}
	if build.Image.Name == "" {
		return build, nil, refusef("the job has no image; give it an `image:`, or set image in [runners.kubernetes]")
	}

	for _, s := range p.Runner.Kubernetes.Services {
		image := job.Image{Name: s.Name, Alias: s.Alias, Command: s.Command, Entrypoint: s.Entrypoint, Variables: parseEnvironment(s.Environment)}
		if service := p.container(image, true); service.Image.Name != "" {
			service.Operators = true
			services = append(services, service)
		}
	}
	for _, image := range p.Payload.Services {
		if service := p.container(image, false); service.Image.Name != "" {
			services = append(services, service)
		} else {
			p.warnf("The service %q is left out: its name expands to nothing.", image.Name)
		}
	}

	env := p.newEnvironments(1 + len(services))
	// Scripts get their variables from the plan, so only an entrypoint can miss one.
	if left := env.complete(&build); p.flags.On(featureflags.KubernetesHonorEntrypoint) {
		p.warnLeftOut(build, left)
	}
	// The runtime finds a container's command on its PATH, and ours is sh.
	build.Env = slices.DeleteFunc(build.Env, func(v job.Env) bool { return v.Key == "PATH" })
	for i := range services {
		p.warnLeftOut(services[i], env.complete(&services[i]))
		services[i].Env = slices.DeleteFunc(services[i].Env, func(v job.Env) bool { return v.Key == "PATH" && job.OwnPath.MatchString(v.Value) })
	}
	return build, services, nil
}

// container expands an image. Its Env holds only the image's own variables so far.
func (p *planner) container(image job.Image, inConfig bool) job.Container {
	vs := p.variables
	c := job.Container{Image: image, FromConfig: inConfig && !job.Refers(image.Name, vs.setByJob)}
	c.Image.Name = strings.TrimSpace(vs.Expand(image.Name))
	c.Image.Alias = vs.Expand(image.Alias)
	c.Image.Options.Kubernetes.User = job.User(vs.Expand(string(image.Options.Kubernetes.User)))
	c.Image.Variables = nil
	if options := slices.Sorted(maps.Keys(image.Options.Docker)); len(options) > 0 && c.Image.Name != "" {
		p.warnf("The docker: options of %s (%s) have no effect in a pod. Use kubernetes:user for the user, and a node selector for the platform.",
			c.Image.Name, strings.Join(options, ", "))
	}

	// A variable sees those before it, so `PASSWORD: $PASSWORD` passes on the job's.
	earlier, earlierPrivate := map[string]string{}, map[string]bool{}
	for _, v := range image.Variables {
		private := v.Masked || !v.Public
		if !v.Raw {
			private = private || job.Refers(v.Value, vs.private) || job.Refers(v.Value, earlierPrivate)
			v.Value = vs.expandVariable(v, earlier)
		}
		earlier[v.Key], earlierPrivate[v.Key] = v.Value, private
		c.Image.Variables = append(c.Image.Variables, v)
		c.Env = append(c.Env, job.Env{Key: v.Key, Value: v.Value, Private: private})
	}
	return c
}

func (p *planner) warnLeftOut(c job.Container, keys []string) {
	if len(keys) > 0 {
		p.warnf("The container of %s starts without %.300s: a value is too large, or a name or value is not valid in a container's environment.",
			c.Image.Name, strings.Join(keys, ", "))
	}
}

// serviceWaits sorts the services into those that name a port which must open, and the rest.
func serviceWaits(services []job.Container) (required []plan.ServicePort, others []plan.Service, err error) {
	for _, service := range services {
		value := strings.TrimSpace(service.Image.Variables.Get(plan.PortVariable))
		if value == "" {
			other := plan.Service{Name: service.Image.ServiceName()}
			for _, port := range service.Image.Ports {
				other.Ports = append(other.Ports, int(port.Number))
			}
			others = append(others, other)
			continue
		}
		port, err := strconv.ParseUint(value, 10, 16)
		if err != nil || port == 0 {
			return nil, nil, refusef("%s=%q of the service %s is not a port; give a number from 1 to 65535", plan.PortVariable, value, service.Image.ServiceName())
		}
		required = append(required, plan.ServicePort{Service: service.Image.ServiceName(), Port: int(port)})
	}
	return required, others, nil
}
