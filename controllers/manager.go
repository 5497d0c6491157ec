package controllers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"github.com/urfave/cli/v2"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/podrunner/gitlab-runner/common/version"
)

// managerSettings are those that both commands have.
type managerSettings struct {
	kubeconfig     string
	requestTimeout time.Duration

	leaderElect                                    bool
	leaseNamespace                                 string
	leaseDuration, leaseDeadline, leaseRetryPeriod time.Duration

	metricsAddress, probeAddress string
	logLevel                     slog.Level
	logFormat                    string
}

func (s *managerSettings) declare(f *flagSet) {
	f.text(&s.kubeconfig, "kubeconfig", "", "`FILE` that reaches the cluster (default: $KUBECONFIG, ~/.kube/config, or the pod's own account)", nil)
	f.interval(&s.requestTimeout, "request-timeout", 30*time.Second, "how long one API call may take")
	f.toggle(&s.leaderElect, "leader-elect", "act only while holding a Lease, so that several replicas can run")
	f.text(&s.leaseNamespace, "leader-elect-namespace", "", "where the Lease is (default: the kubeconfig's namespace, or the pod's)", optional(dnsLabel))
	f.interval(&s.leaseDuration, "leader-elect-lease-duration", 15*time.Second, "how long a silent leader keeps the Lease")
	f.interval(&s.leaseDeadline, "leader-elect-renew-deadline", 10*time.Second, "how long a leader tries to renew the Lease before it exits")
	f.interval(&s.leaseRetryPeriod, "leader-elect-retry-period", 2*time.Second, "the wait between tries to take or renew the Lease")
	f.check("leader-elect-renew-deadline", func() error {
		return require(s.leaseDeadline < s.leaseDuration && s.leaseDeadline.Seconds() > leaderelection.JitterFactor*s.leaseRetryPeriod.Seconds(),
			"must be below the lease duration, and above 1.2 times the retry period")
	})
	f.text(&s.metricsAddress, "metrics-bind-address", "0", "`ADDRESS` for /metrics, such as :8080; 0 for none", bindAddress)
	f.text(&s.probeAddress, "health-probe-bind-address", "0", "`ADDRESS` for /healthz and /readyz, such as :8081; 0 for none", bindAddress)
	f.text(new(string), "log-level", "info", "debug, info, warn or error", func(level string) error {
		return require(s.logLevel.UnmarshalText([]byte(level)) == nil, "must be debug, info, warn or error")
	})
	f.text(&s.logFormat, "log-format", "text", "text or json", func(format string) error {
		return require(strings.EqualFold(format, "text") || strings.EqualFold(format, "json"), "must be text or json")
	})
}

// A controller is what one command adds to the manager.
type controller struct {
	// kind is a resource that it cannot work without.
	kind schema.GroupVersionKind
	// namespaces are those that it watches. The empty name stands for all.
	namespaces []string
	types      runtime.SchemeBuilder
	// add gets a config whose calls time out, which the manager's cannot as it also watches.
	add func(manager.Manager, *rest.Config) error
}

// run serves the controller until the command's context ends.
func (s *managerSettings) run(c *cli.Context, ctl controller) error {
	s.startLog(c)
	config, home, err := loadKubeconfig(s.kubeconfig)
	if err != nil {
		return usageError{fmt.Errorf("--kubeconfig: %w", err)}
	}
	options := manager.Options{
		Scheme:                 runtime.NewScheme(),
		Metrics:                metricsserver.Options{BindAddress: s.metricsAddress},
		HealthProbeBindAddress: s.probeAddress,

		LeaderElection:                s.leaderElect,
		LeaderElectionID:              "podrunner-" + c.Command.Name,
		LeaderElectionNamespace:       cmp.Or(s.leaseNamespace, home),
		LeaderElectionReleaseOnCancel: true,
		LeaseDuration:                 &s.leaseDuration,
		RenewDeadline:                 &s.leaseDeadline,
		RetryPeriod:                   &s.leaseRetryPeriod,
	}
	options.Cache.DefaultNamespaces = map[string]cache.Config{}
	for _, namespace := range ctl.namespaces {
		options.Cache.DefaultNamespaces[namespace] = cache.Config{}
	}
	if err := ctl.types.AddToScheme(options.Scheme); err != nil {
		return err
	}
	mgr, err := manager.New(config, options)
	if err != nil {
		return err
	}
	if err := addProbes(c.Context, mgr, ctl.kind); err != nil {
		return err
	}
	if err := ctl.add(mgr, s.withTimeout(config)); err != nil {
		return err
	}
	return mgr.Start(c.Context)
}

// addProbes makes readiness mean that the resource can be watched, on standby replicas too.
func addProbes(ctx context.Context, mgr manager.Manager, kind schema.GroupVersionKind) error {
	watched := &metav1.PartialObjectMetadata{}
	watched.SetGroupVersionKind(kind)
	informer, err := mgr.GetCache().GetInformer(ctx, watched)
	if meta.IsNoMatchError(err) {
		return fmt.Errorf("the cluster has no %s resource; apply its CRD from deploy/crds first", kind.GroupKind())
	} else if err != nil {
		return fmt.Errorf("cannot reach the cluster of --kubeconfig: %w", err)
	}
	if err := mgr.AddHealthzCheck("ping", healthz.Ping); err != nil {
		return err
	}
	return mgr.AddReadyzCheck("watch", func(*http.Request) error {
		return require(informer.HasSynced(), "the "+kind.Kind+" resources have not been listed yet")
	})
}

func (s *managerSettings) startLog(c *cli.Context) {
	options := &slog.HandlerOptions{Level: s.logLevel}
	var handler slog.Handler = slog.NewTextHandler(c.App.ErrWriter, options)
	if strings.EqualFold(s.logFormat, "json") {
		handler = slog.NewJSONHandler(c.App.ErrWriter, options)
	}
	logger := logr.FromSlogHandler(handler)
	log.SetLogger(logger)
	klog.SetLogger(logger)
}

func (s *managerSettings) withTimeout(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.Timeout = s.requestTimeout
	return config
}

// loadKubeconfig searches as kubectl does if path is empty. It also gives the default namespace.
func loadKubeconfig(path string) (*rest.Config, string, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = path
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{})
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, "", errors.New("no cluster is configured; name a kubeconfig file that has one")
	} else if err != nil {
		return nil, "", err
	}
	config.UserAgent = "podrunner-controllers/" + version.Version
	config.QPS = -1 // The API server's priority and fairness does the throttling.
	namespace, _, err := loader.Namespace()
	return config, namespace, err
}

func dnsLabel(value string) error {
	return require(len(validation.IsDNS1123Label(value)) == 0, "must be a name of lower-case letters, digits and dashes")
}

func bindAddress(value string) error {
	_, _, err := net.SplitHostPort(value)
	return require(value == "0" || err == nil, "must be an address such as :8080, or 0 for none")
}
