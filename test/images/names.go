// Package images makes small container images from this host's programs, and serves them
// to the test cluster. There every registry's name leads to this one, and each repository
// holds one image, which any tag names.
package images

import (
	"crypto/rand"
	"strings"
	"time"
)

const (
	// Port is where the registry listens in the cluster's network.
	Port = "5000"
	// Address is where a test reaches it.
	Address = "127.0.0.1:" + Port
	// Host is its name in images and in pull secrets.
	Host = "registry.test"
)

// The credentials that open the images that Private names.
const (
	User     = "puller"
	Password = "open-sesame"
)

// The stock images. All but Pause and NoShell are built on BusyBox, with its wget and httpd.
const (
	// Alpine has sh, and no bash.
	Alpine = "alpine:3"
	Bash   = "bash:5"
	// NonRoot runs as user and group 1234, who have no name and no home.
	NonRoot = Host + "/nonroot:1"
	// Entrypoint has one that fails.
	Entrypoint = Host + "/entrypoint:1"
	// NoShell has only /bin/sleep.
	NoShell = Host + "/noshell:1"
	// Git has bash, git, git-lfs and pgrep.
	Git = Host + "/git:1"
	// GitLabHelper is Git under the name of the default helper image.
	GitLabHelper = "registry.gitlab.com/gitlab-org/gitlab-runner/gitlab-runner-helper:x86_64-latest"
	Pause        = Host + "/pause:1"
	// Missing is in no registry.
	Missing = Host + "/missing:1"
)

// Slow names a copy of image whose pull takes this long.
func Slow(image string, delay time.Duration) string { return hindered(slow+delay.String(), image) }

// RateLimited names a copy of image whose pulls are answered with 429, from the first until period has passed.
func RateLimited(image string, period time.Duration) string {
	return hindered(limited+period.String(), image)
}

// Private names a copy of image that only User may pull.
func Private(image string) string { return hindered(private, image) }

// hindered makes a name that no node has pulled yet.
func hindered(obstacle, image string) string {
	return Host + "/" + obstacle + "/" + repository(image) + ":" + strings.ToLower(rand.Text()[:8])
}

// repository is the path by which a registry knows the image.
func repository(image string) string {
	name, _, _ := strings.Cut(image, ":")
	if _, path, hasHost := strings.Cut(name, "/"); hasHost {
		return path
	}
	return "library/" + name
}
