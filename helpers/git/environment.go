//go:build linux

package git

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/featureflags"
	"github.com/podrunner/gitlab-runner/helpers/internal/filemodes"
	"github.com/podrunner/gitlab-runner/helpers/jobenv"
	"github.com/podrunner/gitlab-runner/helpers/script"
)

// defaults are the first lines of the system's config, so every other setting wins. Git sizes
// its memory for a workstation, and the helper container is often given little.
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

// environment holds KEY=value entries, each key once.
type environment []string

func (e environment) get(key string) string {
	for _, entry := range e {
		if value, found := strings.CutPrefix(entry, key+"="); found {
			return value
		}
	}
	return ""
}

func (e environment) with(entries ...string) environment { return script.Overlay(e, entries) }

// configure makes the environment in which the helper runs git and the hooks: the job's, over the container's.
func (s *Sources) configure() error {
	env := environment(os.Environ()).with(script.NewEnvironment(s.Variables).Exported...).with(proxies(s.Variables)...)
	home := s.home()
	global := filepath.Join(home, ".gitconfig")
	// Operators mount a config into the image's home, or build it in.
	includes := slices.Concat([]string{s.private(trustConfig)}, systemConfigs(env), []string{filepath.Join(os.Getenv("HOME"), ".gitconfig")})
	includes = slices.DeleteFunc(includes, func(path string) bool { return path == global })
	if env.get("GIT_CONFIG_GLOBAL") == "" && (!writable(home) || !writable(global)) {
		// A hook's `git config --global` must work.
		env, includes = env.with("GIT_CONFIG_GLOBAL="+s.private("git-global")), append(includes, global)
	}
	var system settings
	for _, path := range includes {
		if err := unix.Access(path, unix.R_OK); filepath.IsAbs(path) && (err == nil || errors.Is(err, fs.ErrNotExist)) {
			system.set("include.path", path)
		}
	}
	// The job's PATH may be meant for another image.
	if image := os.Getenv("PATH"); !strings.HasSuffix(":"+env.get("PATH"), ":"+image) {
		env = env.with("PATH=" + strings.TrimPrefix(env.get("PATH")+":"+image, ":"))
	}
	s.env = env.with(
		"HOME="+home,
		"GIT_CONFIG_SYSTEM="+s.private("git-system"),
		"GIT_CONFIG_NOSYSTEM=0",
		"GLR_EXT_GIT_CONFIG_PATH="+s.files.config(),
		"GIT_TERMINAL_PROMPT=0",
		"GCM_INTERACTIVE=Never",
		"GIT_LFS_SKIP_SMUDGE=1",
	)
	return os.WriteFile(s.private("git-system"), []byte(defaults+s.speedSettings().text()+system.text()), 0o600)
}

// speedSettings are further defaults.
func (s *Sources) speedSettings() (config settings) {
	const memoryEach = 48 << 20
	// Git gives each worker as many files, whatever their size, so with one for each core some cores end early.
	workers := min(2*runtime.GOMAXPROCS(0), 8)
	if s.Memory.Limit > 0 {
		workers = min(workers, int(max(s.Memory.Limit/memoryEach, 1)))
	}
	config.set("checkout.workers", strconv.Itoa(workers))
	// No other repository is used again after a crash of the node.
	if !s.Plan.SharedBuildsDir {
		config.set("core.fsync", "none")
	}
	return config
}

// connect adds what git needs to reach GitLab. It is called again after a hook, which may have changed any of it.
func (s *Sources) connect(trust trust) error {
	config, err := s.writeCertificates(trust)
	if err != nil {
		return fmt.Errorf("writing certificates for git: %w", err)
	}
	for _, origin := range gitLabOrigins(s.Plan) {
		if s.Plan.UserAgent != "" {
			config.set("http."+origin+".userAgent", s.Plan.UserAgent)
		}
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
	given := strings.Replace(s.env.get(parametersVariable), s.connection.after(""), "", 1)
	s.env, s.connection = s.env.with(parametersVariable+"="+config.after(given)), config
	return nil
}

// asTheJob gives the entry with which the helper's own git logs in. The hooks' git has that of scripts, so their own login wins.
func (s *Sources) asTheJob() string {
	var config settings
	for _, origin := range gitLabOrigins(s.Plan) {
		// The empty value drops other helpers, which would be asked to store the token.
		config.set("credential."+origin+".helper", "")
		config.set("credential."+origin+".helper", s.files.jobLogin())
	}
	return parametersVariable + "=" + config.after(s.env.get(parametersVariable))
}

// private names a file that only the helper container sees.
func (s *Sources) private(name string) string { return filepath.Join(s.Home, name) }

// home is the job's if this container can have it. Else it is the image's wherever that can be
// written: ssh ignores $HOME, so it would miss the keys that a hook puts in any other ~/.ssh.
func (s *Sources) home() string {
	if home := s.Variables.Get("HOME"); filepath.IsAbs(home) {
		if len(s.Plan.Sources.Before)+len(s.Plan.Sources.After) > 0 {
			_ = filemodes.MakeShared(home) // the next line tells
		}
		if unix.Access(home+"/.", unix.X_OK) == nil {
			return home
		}
	}
	if image := os.Getenv("HOME"); filepath.IsAbs(image) && unix.Access(image, unix.W_OK) == nil {
		return image
	}
	return s.Home
}

// writable is true for what is missing.
func writable(path string) bool {
	err := unix.Access(path, unix.W_OK)
	return err == nil || errors.Is(err, fs.ErrNotExist)
}

// systemConfigs are what git would read if it were not given ours.
func systemConfigs(env environment) []string {
	if off, _ := strconv.ParseBool(env.get("GIT_CONFIG_NOSYSTEM")); off {
		return nil
	}
	if path := env.get("GIT_CONFIG_SYSTEM"); path != "" {
		return []string{path}
	}
	program, _ := exec.LookPath("git")
	return slices.Compact([]string{"/etc/gitconfig", filepath.Join(program, "../../etc/gitconfig")})
}

// proxies gives the job's in both letter cases. Git reads http_proxy in lower case alone,
// and the container's own must not win by being in the case that a program prefers.
func proxies(variables job.Variables) (entries []string) {
	for _, key := range []string{"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"} {
		upper, hasUpper := variables.Lookup(key)
		lower, hasLower := variables.Lookup(strings.ToLower(key))
		if hasUpper != hasLower {
			entries = append(entries, key+"="+cmp.Or(upper, lower), strings.ToLower(key)+"="+cmp.Or(upper, lower))
		}
	}
	return entries
}
