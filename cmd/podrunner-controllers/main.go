// Command podrunner-controllers looks after the clusters that CI runs on.
package main

import (
	"os"

	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"github.com/podrunner/gitlab-runner/controllers"
)

func main() {
	os.Exit(controllers.Run(signals.SetupSignalHandler(), os.Args, os.Stdout, os.Stderr))
}
