// Command gitlab-runner is Podrunner, a GitLab Runner for Kubernetes.
package main

import (
	"os"

	"github.com/podrunner/gitlab-runner/commands"
)

func main() {
	os.Exit(commands.Main(os.Args))
}
