package pod

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/job"
)

func TestServiceNames(t *testing.T) {
	objects := scene{
		kubernetes: `services = [{name = "docker:dind", alias = "docker"}]` + patchEntry("strategic", "containers: [{name: agent, image: vault}]"),
		variables:  []string{patchesOn},
		services: []job.Image{
			{Name: "registry.test:5000/team/db:1@sha256:abc", Alias: "docker,db.local  db"},
			{Name: "tutum/word_press", Alias: "svc-0"},
			{Name: "a", Alias: "helper build init-permissions"},
			{Name: "b", Alias: "agent"},
			{Name: "c", Alias: "proxied", Ports: []job.Port{{Number: 80}, {Number: 80}}},
		},
	}.build(t)

	assert.Equal(t, []string{"docker", "db", "svc-0", "svc-1", "svc-2", "proxied"}, objects.ServiceContainers)
	assert.Equal(t, []string{"agent", "build", "helper", "db", "docker", "proxied", "svc-0", "svc-1", "svc-2"}, containerNames(objects.Pod.Spec.Containers))
	assert.Equal(t, &corev1.Container{Name: "agent", Image: "vault"}, objects.container("agent"), "a job's service took over the patch's container")
	assert.Equal(t, []corev1.HostAlias{{IP: "127.0.0.1", Hostnames: []string{
		"docker", "registry.test-team-db", "db.local", "db", "svc-0", "a", "helper", "build", "init-permissions", "b", "agent",
	}}}, objects.Pod.Spec.HostAliases)
	assert.Equal(t, []corev1.ContainerPort{{ContainerPort: 80}}, objects.container("proxied").Ports)
	for _, name := range objects.ServiceContainers {
		assert.Equal(t, []corev1.VolumeMount{{Name: "repo", MountPath: "/builds"}}, objects.container(name).VolumeMounts)
	}
}

func TestAliasMustBeAHostName(t *testing.T) {
	scene{services: []job.Image{{Name: "db", Alias: "My_DB"}}}.isRefused(t, `the alias "My_DB" of the service db is not a host name`)
}

func TestServiceCommand(t *testing.T) {
	s := scene{services: []job.Image{
		{Name: "a", Entrypoint: []string{"sh", "-c"}, Command: []string{"serve $(PORT)"}},
		{Name: "b", Entrypoint: []string{""}, Command: []string{"serve"}},
	}}
	commands := func(c *corev1.Container) [][]string { return [][]string{c.Command, c.Args} }

	objects := s.build(t)
	assert.Equal(t, [][]string{{"sh", "-c"}, {"serve $(PORT)"}}, commands(objects.container("svc-0")))
	assert.Equal(t, [][]string{{"serve"}, nil}, commands(objects.container("svc-1")))

	s.variables = []string{"FF_KUBERNETES_HONOR_ENTRYPOINT=true"}
	objects = s.build(t)
	assert.Equal(t, [][]string{nil, nil}, commands(objects.container("svc-0")))
	assert.Contains(t, objects.warned(), "The service a starts as its image says")
}

func TestOnlyTheOwnerSetsTheCommandOfTheConfigsServiceAside(t *testing.T) {
	s := scene{kubernetes: `services = [{name = "docker", command = ["--tlsverify"]}]`, variables: []string{"FF_KUBERNETES_HONOR_ENTRYPOINT=true"}}
	assert.Equal(t, []string{"--tlsverify"}, s.build(t).container("svc-0").Args)

	s.runner = "feature_flags.FF_KUBERNETES_HONOR_ENTRYPOINT = true"
	assert.Empty(t, s.build(t).container("svc-0").Args)
}

func TestTheConfigsServicesArePrivateWhoeverNamesTheirImage(t *testing.T) {
	objects := scene{
		kubernetes: `services = [{name = "proxy:$TAG", alias = "proxy"}]`, variables: []string{"TAG=1"}, services: []job.Image{{Name: "postgres", Alias: "db"}},
	}.build(t)
	assert.Equal(t, []string{"proxy"}, objects.Named("x").PrivateServices)
}
