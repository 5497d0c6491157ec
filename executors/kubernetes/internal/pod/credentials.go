package pod

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/google/go-containerregistry/pkg/name"
	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/textfile"
)

const (
	dockerAuthVariable = "DOCKER_AUTH_CONFIG"
	dockerHub          = "https://index.docker.io/v1/"
	maxDockerConfig    = 128 << 10
)

type dockerConfig struct {
	Auths   map[string]login  `json:"auths"`
	Store   string            `json:"credsStore,omitempty"`
	Helpers map[string]string `json:"credHelpers,omitempty"`
}

type login struct {
	Username string `json:"username,omitempty"`
	Password string `json:"password,omitempty"`
	Auth     string `json:"auth,omitempty"`
}

func (b *builder) pullSecrets() (secrets []corev1.LocalObjectReference) {
	if b.config.UseServiceAccountImagePullSecrets {
		return nil
	}
	for _, secret := range b.config.ImagePullSecrets {
		secrets = append(secrets, corev1.LocalObjectReference{Name: secret})
	}
	// Naming any Secret keeps the service account's from being added.
	if len(b.logins)+len(b.unasked) > 0 {
		secrets = append(secrets, corev1.LocalObjectReference{Name: b.stem})
	}
	return secrets
}

// findLogins takes, for each registry, the variable's, else the runner's, else GitLab's.
func (b *builder) findLogins() {
	b.logins = map[string]login{}
	for _, c := range b.spec.Payload.Credentials {
		if c.Type == "registry" {
			b.logins[registryKey(c.URL)] = newLogin(c.Username, c.Password)
		}
	}
	if b.jobsLogins = sortedKeys(b.logins); b.config.UseServiceAccountImagePullSecrets {
		clear(b.logins)
		return
	}
	if b.files.dockerErr != nil {
		b.tellOperator("The runner's Docker config is not used: %v.", b.files.dockerErr)
	}
	runners, runnersHelpers := b.readLogins(loginSource{name: "The runner's Docker config", text: b.files.docker})
	variables, variablesHelpers := b.readLogins(loginSource{
		name: dockerAuthVariable, text: []byte(b.spec.Variables.Get(dockerAuthVariable)), byJob: b.spec.SetByJob[dockerAuthVariable],
	})
	maps.Copy(b.logins, runners)
	maps.Copy(b.logins, variables)
	b.unasked = runnersHelpers
	maps.DeleteFunc(b.unasked, func(registry string, _ helperLogin) bool { return variables[registry] != login{} })
	maps.Copy(b.unasked, variablesHelpers)
	b.jobsLogins = slices.Concat(b.jobsLogins, sortedKeys(variables), sortedKeys(variablesHelpers))
	b.runnersLogins = slices.DeleteFunc(sortedKeys(runners), func(registry string) bool { return variables[registry] != login{} })
}

// dropUnusedLogins keeps the runner's logins out of the cluster, but for those of the patched pod's
// images. It then fills in the pull secret, which every job's Secret must hold.
func (b *builder) dropUnusedLogins(spec *corev1.PodSpec) {
	var used []string
	for _, registry := range b.runnersLogins {
		if servesAny(registry, imagesOf(spec)) {
			used = append(used, registry)
		} else {
			delete(b.logins, registry)
		}
	}
	if len(b.runnersLogins) > 0 {
		b.notef("Of the runner's Docker config, only the logins for this job's images go into the cluster: %s", cmp.Or(strings.Join(used, ", "), "none"))
	}
	if len(b.logins) == 0 {
		spec.ImagePullSecrets = slices.DeleteFunc(spec.ImagePullSecrets, func(s corev1.LocalObjectReference) bool { return s.Name == b.stem })
	}
	b.out.SecretData[corev1.DockerConfigJsonKey], _ = json.Marshal(dockerConfig{Auths: b.logins}) // Strings always encode.
}

func imagesOf(spec *corev1.PodSpec) (images []string) {
	for _, c := range allContainers(spec) {
		images = append(images, c.Image)
	}
	for _, v := range spec.Volumes {
		if v.Image != nil {
			images = append(images, v.Image.Reference)
		}
	}
	return images
}

func servesAny(registry string, images []string) bool {
	return slices.ContainsFunc(images, func(image string) bool { return serves(registry, image) })
}

// serves reports whether the kubelet would try a login on an image. Its key may have a * in a part of the host, and a path.
func serves(registry, image string) bool {
	reference, err := name.ParseReference(image)
	if err != nil {
		return false
	}
	host, repository := strings.ToLower(reference.Context().RegistryStr()), reference.Context().RepositoryStr()
	if registryKey(host) == registry {
		return true
	}
	pattern, prefix, _ := strings.Cut(registry, "/")
	if registryKey(pattern) == dockerHub {
		pattern = name.DefaultRegistry
	}
	matches, _ := path.Match(strings.ReplaceAll(pattern, ".", "/"), strings.ReplaceAll(host, ".", "/"))
	return matches && strings.HasPrefix(repository, prefix)
}

// readLogins gives a Docker config's auths, and the logins that it leaves to helpers.
func (b *builder) readLogins(source loginSource) (map[string]login, map[string]helperLogin) {
	parsed, err := parseDockerConfig(source.text)
	if err != nil {
		b.warnf("%s is not used: %v.", source.name, err)
	}
	logins := map[string]login{}
	for _, registry := range sortedKeys(parsed.Auths) {
		l := parsed.Auths[registry]
		if l.Auth != "" {
			// The kubelet would drop the whole Secret over one bad entry.
			decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.TrimSpace(l.Auth), "="))
			var ok bool
			if l.Username, l.Password, ok = strings.Cut(string(decoded), ":"); !ok || err != nil {
				b.warnf("%s has an auth that is not user:password in base64, and that entry is not used.", source.name)
				continue
			}
		}
		if l.Username != "" || l.Password != "" {
			logins[registryKey(registry)] = newLogin(l.Username, l.Password)
		}
	}
	return logins, b.helperLogins(source, parsed)
}

// parseDockerConfig quotes none of the text in its errors.
func parseDockerConfig(text []byte) (parsed dockerConfig, err error) {
	if len(text) > maxDockerConfig {
		return parsed, fmt.Errorf("it is larger than %d KiB", maxDockerConfig>>10)
	}
	text = textfile.Decode(text)
	if strings.TrimSpace(string(text)) == "" {
		return parsed, nil
	}
	// Go's JSON would change a password that is not UTF-8 in silence.
	if !utf8.Valid(text) {
		return parsed, errors.New("it is not in UTF-8")
	}
	if json.Unmarshal(text, &parsed) != nil {
		return dockerConfig{}, errors.New(`it is not JSON of the form {"auths": {"REGISTRY": {"auth": "BASE64"}}}`)
	}
	// The older .dockercfg has the registries at the top.
	var legacy map[string]login
	if parsed.Auths == nil && json.Unmarshal(text, &legacy) == nil {
		parsed.Auths = legacy
	}
	return parsed, nil
}

func newLogin(username, password string) login {
	return login{Auth: base64.StdEncoding.EncodeToString([]byte(username + ":" + password))}
}

// registryKey gives all spellings of a registry one name, so that one login replaces another.
func registryKey(address string) string {
	address = strings.TrimPrefix(strings.TrimPrefix(strings.ToLower(address), "https://"), "http://")
	address = strings.TrimRight(address, "/")
	if host, path, _ := strings.Cut(address, "/"); path == "v1" || path == "v2" {
		address = host
	}
	switch address {
	case "docker.io", "index.docker.io", "registry-1.docker.io":
		return dockerHub
	}
	return address
}
