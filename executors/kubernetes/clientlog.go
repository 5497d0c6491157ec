package kubernetes

import (
	"sync"

	"github.com/go-logr/logr/funcr"
	"github.com/sirupsen/logrus"
	"k8s.io/klog/v2"
)

var clientLog sync.Once

// routeClientLog turns client-go's chatter, a line for each retry of a watch,
// into debug lines. The executor reports each fault once, in its own words.
func routeClientLog(to *logrus.Logger) {
	clientLog.Do(func() {
		klog.SetLogger(funcr.New(func(_, line string) { to.Debug("client-go: ", line) }, funcr.Options{}))
	})
}
