//go:build linux

package git

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/common/shellquote"
	"github.com/podrunner/gitlab-runner/featureflags"
	"github.com/podrunner/gitlab-runner/helpers/jobenv"
	"github.com/podrunner/gitlab-runner/helpers/script"
)

// parametersVariable is how git passes `-c` on to its children. Unlike a
// repository's config it reaches new submodules, is trusted for safe.directory,
// and leaves nothing behind. GIT_CONFIG_COUNT stays free for the job's use.
const parametersVariable = "GIT_CONFIG_PARAMETERS"

// login is the body of a credential helper. It names the token, and does not hold it.
const login = `if [ "$1" = get ]; then echo username=gitlab-ci-token; echo "password=$CI_JOB_TOKEN"; fi`

// defaults are the global config, which a hook can change. Git sizes its memory
// for a workstation, and the helper container is often given little.
// A used checkout belongs to the user of an earlier job.
const defaults = `[core]
	packedGitWindowSize = 16m
	packedGitLimit = 64m
	deltaBaseCacheLimit = 16m
	bigFileThreshold = 16m
[pack]
	threads = 2
	windowMemory = 16m
	deltaCacheSize = 16m
[gc]
	autoDetach = false
[maintenance]
	autoDetach = false
[safe]
	directory = *
[init]
	defaultBranch = none
`

type settings []string

func (s *settings) set(key, value string) { *s = append(*s, shellquote.Word(key+"="+value)) }

// after gives the value of parametersVariable, given the one that it has.
func (s settings) after(variables job.Variables) string {
	return strings.TrimSpace(variables.Get(parametersVariable) + " " + strings.Join(s, " "))
}

// ScriptVariables let a script's git work in the checkout under any uid, and
// reach GitLab as the job. They go after variables.
func ScriptVariables(p *plan.Plan, variables job.Variables) job.Variables {
	var config settings
	if p.Sources.SafeDirectory {
		config.set("safe.directory", p.ProjectDir)
		// Each submodule needs its own entry, and git before 2.46 knows no narrower pattern.
		if strategy := word(variables, "GIT_SUBMODULE_STRATEGY"); strategy != "" && strategy != "none" {
			config.set("safe.directory", "*")
		}
	}
	for _, origin := range gitLabOrigins(p) {
		// A script that brings its own way to log in keeps it.
		config.set("credential."+origin+".helper", `!f() { [ -n "$GIT_ASKPASS" ] || `+login+`; }; f`)
		for _, file := range [][2]string{{"sslCAInfo", "CA"}, {"sslCert", "CERT"}, {"sslKey", "KEY"}} {
			if path := variables.Get("CI_SERVER_TLS_" + file[1] + "_FILE"); filepath.IsAbs(path) {
				config.set("http."+origin+"."+file[0], path)
			}
		}
	}
	if len(config) == 0 {
		return nil
	}
	return job.Variables{{Key: parametersVariable, Value: config.after(variables)}}
}

// configure makes the environment in which the helper runs git and the hooks.
func (s *Sources) configure() error {
	global := filepath.Join(s.Home, ".gitconfig")
	if err := writeGlobalConfig(global); err != nil {
		return err
	}
	var config settings
	for _, origin := range gitLabOrigins(s.Plan) {
		// The empty value drops other helpers, which would be asked to store the token.
		config.set("credential."+origin+".helper", "")
		config.set("credential."+origin+".helper", "!f() { "+login+"; }; f")
		if jobenv.Flag(s.Job, featureflags.UseGitProactiveAuth) {
			config.set("http."+origin+".proactiveAuth", "basic")
		}
		if jobenv.Flag(s.Job, featureflags.UseGitalyCorrelationID) {
			config.set("http."+origin+".extraHeader", fmt.Sprintf("X-Gitaly-Correlation-ID: job-%d", s.Plan.JobID))
		}
	}
	if jobenv.Flag(s.Job, featureflags.UseGitBundleURIs) {
		config.set("transfer.bundleURI", "true")
	}
	if s.submodules.forceHTTPS {
		s.rewriteSSH(&config)
	}
	if err := s.trust(&config); err != nil {
		return fmt.Errorf("writing certificates for git: %w", err)
	}
	fallbacks := []string{"GIT_CONFIG_GLOBAL=" + global}
	// Git reads this name in lower case alone, and transfers read it in either.
	if proxy := s.Variables.Get("HTTP_PROXY"); proxy != "" {
		fallbacks = append(fallbacks, "http_proxy="+proxy)
	}
	given := script.Overlay(os.Environ(), script.NewEnvironment(s.Variables).Exported)
	s.env = script.Overlay(script.Overlay(fallbacks, given), []string{
		parametersVariable + "=" + config.after(s.Variables),
		"CI_JOB_TOKEN=" + s.Plan.Token,
		"HOME=" + s.home(),
		"PATH=" + os.Getenv("PATH"), // the job's PATH is meant for another image
		"GIT_TERMINAL_PROMPT=0",
		"GCM_INTERACTIVE=Never",
		"GIT_LFS_SKIP_SMUDGE=1",
	})
	return nil
}

// home is the image's wherever that can be written: ssh ignores $HOME, so it
// would miss the keys that a hook puts in any other ~/.ssh.
func (s *Sources) home() string {
	if image := os.Getenv("HOME"); filepath.IsAbs(image) && unix.Access(image, unix.W_OK) == nil {
		return image
	}
	return s.Home
}

func writeGlobalConfig(path string) error {
	text := defaults
	// Operators mount a config into the image's home or build it in, and hooks write one there.
	if image := filepath.Join(os.Getenv("HOME"), ".gitconfig"); image != path && filepath.IsAbs(image) {
		if _, err := os.ReadFile(image); err == nil || errors.Is(err, fs.ErrNotExist) {
			text += fmt.Sprintf("[include]\n\tpath = %q\n", image)
		}
	}
	return os.WriteFile(path, []byte(text), 0o600)
}

// rewriteSSH sends git to GitLab over HTTP when a URL says SSH.
func (s *Sources) rewriteSSH(config *settings) {
	repository := s.Plan.Sources.Git.RepoURL
	if origin(repository) == "" {
		return
	}
	// GitLab may live below a path, which its SSH URLs do not have.
	base, found := strings.CutSuffix(repository, "/"+s.Variables.Get("CI_PROJECT_PATH")+".git")
	if !found {
		base = origin(repository)
	}
	port := cmp.Or(s.Variables.Get("CI_SERVER_SHELL_SSH_PORT"), "22")
	for _, key := range []string{"CI_SERVER_HOST", "CI_SERVER_SHELL_SSH_HOST"} {
		if host := s.Variables.Get(key); host != "" {
			for _, ssh := range []string{"git@" + host + ":", "git@" + host + ":/", "ssh://git@" + host + "/", "ssh://git@" + host + ":" + port + "/"} {
				config.set("url."+base+"/.insteadOf", ssh)
			}
		}
	}
}

// gitLabOrigins are the only places that get the job's token.
func gitLabOrigins(p *plan.Plan) []string {
	origins := []string{origin(p.Sources.Git.RepoURL), origin(p.Server.URL), origin(p.Variables.Get("CI_SERVER_URL"))}
	slices.Sort(origins)
	return slices.DeleteFunc(slices.Compact(origins), func(origin string) bool { return origin == "" })
}

// origin is empty for all but HTTP URLs.
func origin(address string) string {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || strings.ContainsAny(u.Host, "=*") {
		return ""
	}
	return u.Scheme + "://" + u.Host
}
