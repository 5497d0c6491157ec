package pod

import (
	"encoding/base64"
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/job"
)

func TestAllowLists(t *testing.T) {
	const lists = `allowed_images = ["ruby:*", "mirror.test/**"]` + "\n" + `allowed_services = [""]` + "\n"
	for image, allowed := range map[string]bool{"": true, "alpine": true, "alpine:3": false, "ruby:3": true, "mirror.test/a/b:1": true, "ruby:5000/other": false, "rubyx": false, "$OTHER": false} {
		_, err := scene{kubernetes: lists, image: job.Image{Name: image}, variables: []string{"OTHER=other"}}.try(t)
		assert.Equal(t, allowed, err == nil, "%s: %v", image, err)
	}
	scene{kubernetes: lists + `services = [{name = "redis"}]`}.build(t)
	scene{kubernetes: lists, services: []job.Image{{Name: "redis"}}}.isRefused(t, `the service "redis" is not among the runner's allowed_services`)
}

func TestTheConfigsImagesAreExemptUntilAJobChangesThem(t *testing.T) {
	for _, key := range []string{`image = "$FROM/a"`, `helper_image = "$FROM/a"`, `services = [{name = "$FROM/a"}]`} {
		s := scene{runner: `environment = ["FROM=own.test"]`, kubernetes: "allowed_images = [\"ruby\"]\nallowed_services = [\"redis\"]\n" + key}
		s.build(t)
		s.variables = []string{"FROM=other.test"}
		s.isRefused(t, `"other.test/a" is not among`)
	}
}

func TestDefaultHelperImage(t *testing.T) {
	for toml, want := range map[string]string{
		`helper_image_flavor = "alpine"`:               "",
		`helper_image_flavor = "$FLAVOR"`:              "ubuntu-x86_64",
		`node_selector."kubernetes.io/arch" = "arm64"`: "arm64",
		`node_selector_overwrite_allowed = "arch"`:     "s390x",
		`helper_image_autoset_arch_and_os = true`:      strings.Replace(runtime.GOARCH, "amd64", "x86_64", 1),
	} {
		s := scene{kubernetes: toml, variables: []string{"FLAVOR=ubuntu", "KUBERNETES_NODE_SELECTOR_1=kubernetes.io/arch=s390x"}}
		assert.Equal(t, helperRepository+":"+strings.TrimPrefix(want+"-v19.3.0", "-"), s.build(t).container(HelperContainer).Image, toml)
	}
	scene{kubernetes: `helper_image_flavor = "$FLAVOR"`, variables: []string{"FLAVOR=1/other:a"}}.isRefused(t, "is not an image tag")
}

func TestPullPolicies(t *testing.T) {
	tried := func(s scene, container string) (policies []corev1.PullPolicy) {
		objects := s.build(t)
		for more := true; more; objects = objects.WithNextPullPolicy(container) {
			more = len(objects.SparePullPolicies[container]) > 0
			policies = append(policies, objects.container(container).ImagePullPolicy)
		}
		return policies
	}
	asks := func(policies ...string) job.Image { return job.Image{PullPolicies: policies} }
	type list = []corev1.PullPolicy

	assert.Equal(t, list{""}, tried(scene{kubernetes: `allowed_pull_policies = ["never"]`}, BuildContainer))
	assert.Equal(t, list{"Always", "Always", "Never"}, tried(scene{kubernetes: `pull_policy = ["always", "always", "never"]`}, BuildContainer))
	assert.Equal(t, list{"Never", "Always"},
		tried(scene{kubernetes: `pull_policy = ["always", "never"]`, image: asks("never", "if-not-present", "always")}, HelperContainer))
	assert.Equal(t, list{"IfNotPresent"}, tried(scene{
		kubernetes: `pull_policy = ["always", "never"]` + patchEntry("strategic", "containers: [{name: build, imagePullPolicy: IfNotPresent}]"),
		variables:  []string{patchesOn},
	}, BuildContainer))

	scene{image: asks("always")}.isRefused(t, "is not among the runner's allowed_pull_policies")
	scene{kubernetes: "pull_policy = \"always\"\nallowed_pull_policies = [\"never\"]"}.isRefused(t, "is not among the runner's allowed_pull_policies")
	scene{image: asks("sometimes")}.isRefused(t, "is none of")
}

func logins(t *testing.T, objects *Objects) map[string]string {
	var parsed dockerConfig
	require.NoError(t, json.Unmarshal(objects.SecretData[corev1.DockerConfigJsonKey], &parsed))
	decoded := map[string]string{}
	for registry, l := range parsed.Auths {
		text, err := base64.StdEncoding.DecodeString(l.Auth)
		require.NoError(t, err)
		decoded[registry] = string(text)
	}
	return decoded
}

func TestRegistryLogins(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("DOCKER_CONFIG", "")
	legacy := `{"https://b.test/v1/": {"username": "runner", "password": "b"}, "index.docker.io": {"username": "runner", "password": "c"}}`
	require.NoError(t, os.WriteFile(filepath.Join(home, ".dockercfg"), []byte(legacy), 0o600))
	files, err := ReadFiles(&config.Runner{})
	require.NoError(t, err)
	s := scene{
		kubernetes: `image_pull_secrets = ["own"]`,
		image:      job.Image{Name: "b.test/app"},
		files:      files,
		variables:  []string{"DOCKER_AUTH_CONFIG=\ufeff" + `{"auths": {"docker.io": {"auth": "am9iOmM6ZA"}, "a.test": {}, "d.test": {"auth": "!"}}, "credsStore": "ecr"}`},
		edit: func(p *job.Payload) {
			for _, registry := range []string{"a.test", "B.test"} {
				p.Credentials = append(p.Credentials, job.Credential{Type: "registry", URL: registry, Username: "gitlab", Password: "token"})
			}
		},
	}

	objects := s.build(t).Named("x")

	assert.Equal(t, map[string]string{"a.test": "gitlab:token", "b.test": "runner:b", dockerHub: "job:c:d"}, logins(t, objects))
	assert.Equal(t, []corev1.LocalObjectReference{{Name: "own"}, {Name: stem + "-x"}}, objects.Pod.Spec.ImagePullSecrets)
	assert.Regexp(t, "not user:password in base64.*\n.*allowed_credential_helpers", objects.warned())

	s.kubernetes += "\nuse_service_account_image_pull_secrets = true"
	objects = s.build(t)
	assert.Empty(t, objects.Pod.Spec.ImagePullSecrets)
	assert.Empty(t, logins(t, objects))
}

func TestOnlyTheRunnersLoginsForThePodsImagesAreSent(t *testing.T) {
	auths := map[string]login{}
	for _, registry := range []string{"docker.io", "*.wild.test", "a.test/team", "a.test/other", "a.test:5000", "patched.test", "unused.test"} {
		auths[registry] = login{Username: "runner"}
	}
	text, err := json.Marshal(dockerConfig{Auths: auths})
	require.NoError(t, err)
	objects := scene{
		files: Files{docker: text}, variables: []string{patchesOn}, services: []job.Image{{Name: "eu.wild.test/db"}, {Name: "a.test/team/db:1"}},
		kubernetes: patchEntry("strategic", "containers: [{name: extra, image: patched.test/extra}]"),
	}.build(t)
	assert.Equal(t, []string{"*.wild.test", "a.test/team", dockerHub, "patched.test"}, sortedKeys(logins(t, objects)))

	objects = scene{files: Files{docker: text}, image: job.Image{Name: "public.test/app"}}.build(t)
	assert.Empty(t, logins(t, objects))
	assert.Empty(t, objects.Pod.Spec.ImagePullSecrets)
	assert.Contains(t, objects.Notes, "Of the runner's Docker config, only the logins for this job's images go into the cluster: none")
}

func TestATagUnderTheJobsLoginIsAlwaysPulled(t *testing.T) {
	for _, c := range []struct {
		image, kubernetes string
		want              corev1.PullPolicy
	}{
		{"registry.gitlab.com/group/app:main", "", "Always"},
		{"a.test/app:1", "", "Always"},
		{"a.test/app@sha256:" + strings.Repeat("0", 64), "", ""},
		{"alpine:3", "", ""},
		{"a.test/app:1", `pull_policy = "never"`, "Never"},
		{"a.test/app:1", `allowed_pull_policies = ["never"]`, ""},
	} {
		objects := scene{
			kubernetes: c.kubernetes, image: job.Image{Name: c.image}, services: []job.Image{{Name: c.image, Alias: "db"}},
			variables: []string{`DOCKER_AUTH_CONFIG={"auths": {"a.test": {"username": "job"}}}`},
			edit:      func(p *job.Payload) { p.Credentials = []job.Credential{{Type: "registry", URL: "registry.gitlab.com"}} },
		}.build(t)
		assert.Equal(t, c.want, objects.container(BuildContainer).ImagePullPolicy, c)
		assert.Equal(t, c.want, objects.container("db").ImagePullPolicy, c)
		assert.NotEqual(t, corev1.PullAlways, objects.container(HelperContainer).ImagePullPolicy, c)
	}
}

func TestBrokenDockerAuthConfigWarnsWithoutQuotingIt(t *testing.T) {
	objects := scene{variables: []string{`DOCKER_AUTH_CONFIG={"auths": hunter2}`}}.build(t)
	assert.Contains(t, objects.warned(), "DOCKER_AUTH_CONFIG is not used: it is not JSON")
	assert.NotContains(t, objects.warned(), "hunter2")

	_, err := parseDockerConfig([]byte(`{"auths": {"a.test": {"username": "a", "password": "caf` + "\xe9" + `"}}}`))
	assert.EqualError(t, err, "it is not in UTF-8")
}

func FuzzDockerConfig(f *testing.F) {
	f.Add(`{"auths": {"https://a.test/v2/": {"auth": "YTpi"}}, "credHelpers": {"a": "b"}}`)
	f.Add(`{"a.test": {"username": "a"}}`)
	f.Fuzz(func(t *testing.T, text string) {
		got, _ := new(builder).readLogins(loginSource{text: []byte(text)})
		for _, l := range got {
			decoded, err := base64.StdEncoding.DecodeString(l.Auth)
			require.NoError(t, err)
			require.Contains(t, string(decoded), ":", "the kubelet would refuse it")
		}
	})
}
