package main

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/podrunner/gitlab-runner/common/version"
)

// A recipe says how one of our images differs from its base.
type recipe struct {
	program     string
	defaultBase func(arch string) string
	// finish sets the image's config, and returns the files that it needs beside the program.
	finish func(config *v1.Config, base contents, warnings io.Writer) ([]file, error)
}

var recipes = map[string]recipe{
	"podrunner": {
		program:     "/usr/bin/gitlab-runner",
		defaultBase: func(string) string { return "docker.io/library/bash:5" },
		finish:      finishRunner,
	},
	"podrunner-helper": {
		program:     "/usr/bin/podrunner-helper",
		defaultBase: gitLabHelper,
		finish:      finishHelper,
	},
	"podrunner-controllers": {
		program:     "/usr/bin/podrunner-controllers",
		defaultBase: func(string) string { return "gcr.io/distroless/static:nonroot" },
		finish:      finishControllers,
	},
}

// GitLab's chart runs the image as this user, in this home.
const (
	runnerUID  = 100
	runnerGID  = 65533
	runnerHome = "/home/gitlab-runner"
)

// GitLab's chart starts its script under an init, as `dumb-init -- COMMAND`. The script
// ends by becoming the runner, which leaves no orphans to reap, so none is needed.
const noInit = "#!/bin/sh\n[ \"$1\" = -- ] && shift\nexec \"$@\"\n"

func finishRunner(config *v1.Config, base contents, warnings io.Writer) ([]file, error) {
	if !base.hasProgram("sh") {
		return nil, errors.New("the base has no sh, which both Helm charts run: name a base that has it")
	}
	config.User = fmt.Sprintf("%d:%d", runnerUID, runnerGID)
	config.Env = append(config.Env, "HOME="+runnerHome)
	config.WorkingDir = runnerHome
	config.Entrypoint, config.Cmd = []string{"/entrypoint"}, []string{"run"}
	config.StopSignal = "SIGQUIT"

	files := []file{
		executable("/entrypoint", []byte("#!/bin/sh\nexec /usr/bin/gitlab-runner \"$@\"\n")),
		// Group 0 is the one that OpenShift gives to a user of its own choosing.
		{Header: tar.Header{Typeflag: tar.TypeDir, Name: runnerHome, Mode: 0o775, Uid: runnerUID}},
	}
	for _, init := range []string{"/usr/bin/dumb-init", "/usr/bin/tini"} {
		if !base[init] {
			files = append(files, executable(init, []byte(noInit)))
		}
	}
	if !base["/bin/bash"] && !base["/usr/bin/bash"] && base["/usr/local/bin/bash"] {
		files = append(files, file{Header: tar.Header{Typeflag: tar.TypeSymlink, Name: "/bin/bash", Linkname: "/usr/local/bin/bash"}})
	}
	if !base.hasProgram("bash") || !base["/usr/bin/pgrep"] {
		fmt.Fprintln(warnings, "Warning: the base lacks bash or /usr/bin/pgrep, so the image works in our chart but not in GitLab's")
	}
	return files, nil
}

// gitLabHelper is the image that the runner uses by default, so that ours differs from it in speed alone.
func gitLabHelper(arch string) string {
	return "registry.gitlab.com/gitlab-org/gitlab-runner/gitlab-runner-helper:" +
		strings.Replace(arch, "amd64", "x86_64", 1) + "-v" + version.GitLabRunner
}

func finishHelper(config *v1.Config, base contents, _ io.Writer) ([]file, error) {
	if !base.hasProgram("sh") || !base.hasProgram("git") {
		return nil, errors.New("the base lacks sh or git, which every job needs: name one that has both")
	}
	config.Entrypoint, config.Cmd = nil, []string{"sh"}
	return nil, nil
}

func finishControllers(config *v1.Config, _ contents, _ io.Writer) ([]file, error) {
	config.User = "65532:65532"
	config.Entrypoint, config.Cmd = []string{"/usr/bin/podrunner-controllers"}, nil
	return nil, nil
}
