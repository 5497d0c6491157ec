package pod

import (
	"slices"
	"strings"
)

const maxHelperWarnings = 10

// CredentialHelpers runs the programs that a Docker config names.
type CredentialHelpers interface {
	List(helper string) (registries []string, err error)
	Get(helper, registry string) (username, password string, err error)
}

// loginSource is a Docker config.
type loginSource struct {
	name string
	text []byte
	// byJob is set if a job wrote it, and not the operator.
	byJob bool
}

// helperLogin is a login that a helper has not been asked for yet.
type helperLogin struct {
	source, helper string
	// registry is spelt as the source has it.
	registry string
}

// helperLogins tells, by registryKey, whom to ask. As in Docker, credHelpers win over credsStore.
func (b *builder) helperLogins(source loginSource, config dockerConfig) map[string]helperLogin {
	logins := map[string]helperLogin{}
	if config.Store != "" && b.mayRun(source, config.Store) {
		registries, err := b.files.Helpers.List(config.Store)
		if err != nil {
			b.warnOfHelperf("%s: its credsStore is not used: %v.", source.name, err)
		}
		for _, registry := range registries {
			logins[registryKey(registry)] = helperLogin{source.name, config.Store, registry}
		}
	}
	for _, registry := range sortedKeys(config.Helpers) {
		delete(logins, registryKey(registry))
		if helper := config.Helpers[registry]; helper != "" && b.mayRun(source, helper) {
			logins[registryKey(registry)] = helperLogin{source.name, helper, registry}
		}
	}
	return logins
}

func (b *builder) mayRun(source loginSource, helper string) bool {
	switch {
	case strings.ContainsAny(helper, `/\`):
		b.failf("%s names the credential helper %.100q, which is a path; give only what follows docker-credential- in the program's name", source.name, helper)
	case source.byJob && !slices.Contains(b.config.AllowedCredentialHelpers, helper):
		b.warnOfHelperf("%s names the credential helper %.100q, which is not run: it is not among the runner's allowed_credential_helpers, %q.",
			source.name, helper, b.config.AllowedCredentialHelpers)
	default:
		return b.files.Helpers != nil
	}
	return false
}

// askHelpers starts with the registries of the pod's images, since the helpers' time is limited. Of
// the others it asks only for those of DOCKER_AUTH_CONFIG, as the runner's would not be sent.
func (b *builder) askHelpers(images []string) {
	var used, others []string
	for _, key := range sortedKeys(b.unasked) {
		if servesAny(key, images) {
			used = append(used, key)
		} else if b.unasked[key].source == dockerAuthVariable {
			others = append(others, key)
		}
	}
	for _, key := range append(used, others...) {
		l := b.unasked[key]
		username, password, err := b.files.Helpers.Get(l.helper, l.registry)
		if err != nil {
			b.warnOfHelperf("%s: its helper gave no login for %.100q: %v.", l.source, l.registry, err)
			continue
		}
		b.logins[key] = newLogin(username, password)
		b.runnersLogins = slices.DeleteFunc(b.runnersLogins, func(other string) bool { return other == key })
		if l.source != dockerAuthVariable {
			b.runnersLogins = append(b.runnersLogins, key)
		}
	}
}

// warnOfHelperf keeps a config with many registries from filling the log.
func (b *builder) warnOfHelperf(format string, args ...any) {
	before := len(b.out.Warnings)
	if b.helperWarnings < maxHelperWarnings {
		b.warnf(format, args...)
	} else {
		b.warnf("There are more warnings about credential helpers, which will show once these are fixed.")
	}
	b.helperWarnings += len(b.out.Warnings) - before
}
