// Package version names this build, and the GitLab Runner release that it stands in for.
package version

import (
	"fmt"
	"runtime"
)

// Set by the linker; see the Makefile.
var (
	Version  = "dev"
	Revision = "unknown"
)

// Jobs see these as CI_RUNNER_VERSION and CI_RUNNER_REVISION. Configs build the
// tag of GitLab's helper image from them, so they must name a published release.
const (
	GitLabRunner         = "19.3.0"
	GitLabRunnerRevision = "9cbf0074"
)

// UserAgent names the runner to GitLab. Firewalls and proxies there know a runner by its prefix.
var UserAgent = fmt.Sprintf("gitlab-runner %s (podrunner %s; %s/%s)", GitLabRunner, Version, runtime.GOOS, runtime.GOARCH)
