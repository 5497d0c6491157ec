//go:build linux

package git

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/common/shellquote"
)

// scriptFiles is a folder that scripts can read. Services cannot, and it goes with the pod.
type scriptFiles string

func (dir scriptFiles) token() string { return filepath.Join(string(dir), "git-token") }

// config is included by the checkout's repositories, for a git that has lost its environment.
func (dir scriptFiles) config() string { return filepath.Join(string(dir), "git-config") }

func (dir scriptFiles) include() string { return settings{{"include.path", dir.config()}}.text() }

const printLogin = `echo username=gitlab-ci-token; echo "password=$CI_JOB_TOKEN"`

// jobLogin is a credential helper that always answers.
func (dir scriptFiles) jobLogin() string {
	return `!f() { [ "$1" = get ] || return 0; read -r CI_JOB_TOKEN <` + shellquote.Word(dir.token()) + `; ` + printLogin + `; }; f`
}

// lastLogin is a credential helper that lets a script's own login win. Git takes the first
// answer, and would ask a helper from `-c` or an askpass program after ours, so ours asks them first.
// GIT_ASKPASS=echo only turns prompts off, and SSH_ASKPASS holds a key's passphrase.
func (dir scriptFiles) lastLogin() string {
	return `!f() { [ "$1" = get ] && [ -z "$PODRUNNER_ASKS_GIT" ] || return 0; ` +
		`own=$(PODRUNNER_ASKS_GIT=1 GIT_TERMINAL_PROMPT=0 SSH_ASKPASS= git credential fill 2>/dev/null); ` +
		`case $own in *"password=Password for"*) ;; *password=[![:space:]]*) printf "%s\n" "$own"; return ;; esac; ` +
		`[ -n "$CI_JOB_TOKEN" ] || read -r CI_JOB_TOKEN 2>/dev/null <` + shellquote.Word(dir.token()) + ` || return 0; ` + printLogin + `; }; f`
}

// ScriptVariables let a script's git work in the checkout under any uid, and
// reach GitLab as the job. They go after variables. scriptsDir is that of New.
func ScriptVariables(p *plan.Plan, variables job.Variables, scriptsDir string) job.Variables {
	files := scriptFiles(scriptsDir)
	config := files.access(p, variables)
	if p.Sources.SafeDirectory {
		config.set("safe.directory", p.ProjectDir)
		// Each submodule needs its own entry, and git before 2.46 knows no narrower pattern.
		if strategy := word(variables, "GIT_SUBMODULE_STRATEGY"); strategy != "" && strategy != "none" {
			config.set("safe.directory", "*")
		}
	}
	// The clone of a submodule does not read its parent's config.
	config.set("includeIf.gitdir:**/.git/modules/.path", files.config())
	return job.Variables{{Key: parametersVariable, Value: config.after(variables.Get(parametersVariable))}}
}

// EndLogin takes the job's token from scripts, and from any shell that comes after them.
func EndLogin(scriptsDir string) { _ = os.Remove(scriptFiles(scriptsDir).token()) } // a job that ends early has none

// access gives the login and the certificates for GitLab.
func (dir scriptFiles) access(p *plan.Plan, variables job.Variables) (config settings) {
	for _, origin := range gitLabOrigins(p) {
		config.set("credential."+origin+".helper", dir.lastLogin())
		for _, file := range [][2]string{{"sslCAInfo", "CA"}, {"sslCert", "CERT"}, {"sslKey", "KEY"}} {
			if path := variables.Get("CI_SERVER_TLS_" + file[1] + "_FILE"); filepath.IsAbs(path) {
				config.set("http."+origin+"."+file[0], path)
			}
		}
	}
	return config
}

func (s *Sources) writeScriptFiles() error {
	config := s.files.access(s.Plan, s.Variables)
	// The job may have no right to a submodule that it did not ask for.
	config.set("fetch.recurseSubmodules", "false")
	if s.forceHTTPS {
		config = append(config, rewriteSSH(s.Plan.Sources.Git.RepoURL, s.Variables)...)
	}
	return errors.Join(
		os.WriteFile(s.files.token(), []byte(s.Plan.Token+"\n"), 0o644),
		os.WriteFile(s.files.config(), []byte(config.text()), 0o644))
}

// rewriteSSH has git fetch from GitLab over HTTP when a URL says SSH or git://.
func rewriteSSH(repository string, variables job.Variables) (config settings) {
	if origin(repository) == "" {
		return nil
	}
	// GitLab may live below a path, which its SSH URLs do not have.
	base, found := strings.CutSuffix(repository, "/"+variables.Get("CI_PROJECT_PATH")+".git")
	if !found {
		base = origin(repository)
	}
	port := cmp.Or(variables.Get("CI_SERVER_SHELL_SSH_PORT"), "22")
	for _, key := range []string{"CI_SERVER_HOST", "CI_SERVER_SHELL_SSH_HOST"} {
		host := variables.Get(key)
		if host == "" {
			continue
		}
		config.set("url."+base+"/.insteadOf", "git://"+host+"/")
		for _, ssh := range []string{"git@" + host + ":", "git@" + host + ":/", "ssh://git@" + host + "/", "ssh://git@" + host + ":" + port + "/"} {
			config.set("url."+base+"/.insteadOf", ssh)
			// A script that pushes over SSH has a key of its own.
			config.set("url."+ssh+".pushInsteadOf", ssh)
		}
	}
	return config
}
