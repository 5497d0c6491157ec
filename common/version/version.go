// Package version names this build, and the GitLab Runner release that it stands in for.
package version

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
