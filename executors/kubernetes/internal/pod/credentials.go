package pod

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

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

// pullSecrets also fills in the job's own, which every job's Secret must hold.
func (b *builder) pullSecrets() (secrets []corev1.LocalObjectReference) {
	logins := map[string]login{}
	if !b.config.UseServiceAccountImagePullSecrets {
		logins = b.logins()
		for _, name := range b.config.ImagePullSecrets {
			secrets = append(secrets, corev1.LocalObjectReference{Name: name})
		}
	}
	// Naming any Secret keeps the service account's from being added.
	if len(logins) > 0 {
		secrets = append(secrets, corev1.LocalObjectReference{Name: b.stem})
	}
	b.out.SecretData[corev1.DockerConfigJsonKey], _ = json.Marshal(dockerConfig{Auths: logins}) // Strings always encode.
	return secrets
}

// logins takes, for each registry, the variable's, else the runner's, else GitLab's.
func (b *builder) logins() map[string]login {
	logins := map[string]login{}
	for _, c := range b.spec.Payload.Credentials {
		if c.Type == "registry" {
			logins[registryKey(c.URL)] = newLogin(c.Username, c.Password)
		}
	}
	if b.files.dockerErr != nil {
		b.warnf("The runner's Docker config is not used: %v.", b.files.dockerErr)
	}
	b.addLogins(logins, "The runner's Docker config", b.files.docker)
	b.addLogins(logins, dockerAuthVariable, []byte(b.spec.Variables.Get(dockerAuthVariable)))
	return logins
}

func (b *builder) addLogins(logins map[string]login, source string, text []byte) {
	parsed, err := parseDockerConfig(text)
	if err != nil {
		b.warnf("%s is not used: %v.", source, err)
		return
	}
	if parsed.Store != "" || len(parsed.Helpers) > 0 {
		b.warnf("%s names credential helpers (credsStore, credHelpers), which are not supported: pulls use its auths, and the node's own credentials.", source)
	}
	for _, registry := range sortedKeys(parsed.Auths) {
		l := parsed.Auths[registry]
		if l.Auth != "" {
			// The kubelet would drop the whole Secret over one bad entry.
			decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.TrimSpace(l.Auth), "="))
			var ok bool
			if l.Username, l.Password, ok = strings.Cut(string(decoded), ":"); !ok || err != nil {
				b.warnf("%s has an auth that is not user:password in base64, and that entry is not used.", source)
				continue
			}
		}
		if l.Username != "" || l.Password != "" {
			logins[registryKey(registry)] = newLogin(l.Username, l.Password)
		}
	}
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
