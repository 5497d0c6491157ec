package pod

import (
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
)

const (
	maxOverwrites    = 100
	maxOverwriteSize = 64 << 10
)

// gate is the config key that lets a job use a variable, or a family of them.
type gate struct {
	// variable is a name, or a prefix if it ends in "_".
	variable string
	key      string
	// setting is the key's value. Empty keeps the gate closed.
	setting string
}

type overwrite struct{ variable, text string }

type pair struct{ variable, key, value string }

// isOpen warns when a job uses a gate that is closed.
func (b *builder) isOpen(g gate, variable string) bool {
	if g.setting == "" {
		b.warnf("%s is ignored: the runner does not set %s.", variable, g.key)
	}
	return g.setting != ""
}

// secondPass expands an overwrite once more, as GitLab Runner does. Gates see
// only its result, and nothing expands that again.
func (b *builder) secondPass(variable, value string) string {
	value = b.expander.Expand(value)
	if len(value) > maxOverwriteSize {
		b.failf("%s is longer than %d KiB", variable, maxOverwriteSize>>10)
		return ""
	}
	return value
}

func (b *builder) passes(g gate, variable, text string) bool {
	allowed, err := regexp.Compile(g.setting)
	switch {
	case err != nil:
		b.failf("the runner's %s is not a regular expression: %v", g.key, err)
	case !allowed.MatchString(text):
		b.failf("%s=%.200q does not match the runner's %s, %q", variable, b.withoutSecrets(text), g.key, g.setting)
	default:
		return true
	}
	return false
}

// overwrites returns the job's values for a gate that holds a regular expression.
func (b *builder) overwrites(g gate) (passed []overwrite) {
	isFamily, found := strings.HasSuffix(g.variable, "_"), 0
	for _, v := range b.spec.Variables {
		if v.Key != g.variable && (!isFamily || !strings.HasPrefix(v.Key, g.variable)) {
			continue
		}
		if found++; found > maxOverwrites {
			b.failf("the job has more than %d variables %s*", maxOverwrites, g.variable)
			return nil
		}
		text := b.secondPass(v.Key, v.Value)
		if (isFamily || text != "") && b.isOpen(g, v.Key) && b.passes(g, v.Key, text) {
			b.notef("Overwritten by the job: %s=%.200q", v.Key, b.withoutSecrets(text))
			passed = append(passed, overwrite{v.Key, text})
		}
	}
	return passed
}

func (b *builder) overwrittenName(g gate, name string, validate func(string) []string) string {
	for _, o := range b.overwrites(g) {
		if name = o.text; len(validate(name)) > 0 {
			b.failf("%s=%.200q is not a valid name: %s", o.variable, b.withoutSecrets(name), validate(name)[0])
		}
	}
	return name
}

func (b *builder) overwrittenPairs(g gate) (pairs []pair) {
	for _, o := range b.overwrites(g) {
		key, value, ok := strings.Cut(o.text, "=")
		if !ok || len(content.IsLabelKey(key)) > 0 {
			b.failf("%s=%.200q is not key=value, with a key such as team or example.com/team", o.variable, b.withoutSecrets(o.text))
			continue
		}
		pairs = append(pairs, pair{o.variable, key, value})
	}
	return pairs
}

func (b *builder) serviceAccount() string {
	gate := gate{"KUBERNETES_SERVICE_ACCOUNT_OVERWRITE", "service_account_overwrite_allowed", b.config.ServiceAccountOverwriteAllowed}
	return b.overwrittenName(gate, b.config.ServiceAccount, content.IsDNS1123Subdomain)
}

func (b *builder) bearerToken() string {
	const variable = "KUBERNETES_BEARER_TOKEN"
	token := strings.TrimSpace(b.secondPass(variable, b.spec.Variables.Get(variable)))
	switch {
	case token == "":
	case !b.config.BearerTokenOverwriteAllowed:
		b.warnf("%s is ignored: the runner does not set bearer_token_overwrite_allowed.", variable)
	default:
		b.notef("Overwritten by the job: %s", variable)
		return token
	}
	return ""
}
