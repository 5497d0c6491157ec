package controllers

import (
	"strings"
	"time"

	"github.com/urfave/cli/v2"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	istiov1alpha2 "github.com/podrunner/gitlab-runner/controllers/api/istio/v1alpha2"
	"github.com/podrunner/gitlab-runner/controllers/internal/sidecars"
)

func sidecarsCommand() *cli.Command {
	var (
		f        flagSet
		common   managerSettings
		settings sidecars.Settings
	)
	f.text(&settings.IstioNamespace, "istio-namespace", "istio-system", "where istiod runs", dnsLabel)
	f.text(&settings.ProxyImage, "proxy-image", "", "restart only towards this `IMAGE`'s version (default: towards whatever Istio injects)", optional(func(image string) error {
		return require(sidecars.Version(image) != "" && !strings.ContainsAny(image, " \t\r\n"),
			"must be an image with Istio's version as its tag, such as docker.io/istio/proxyv2:1.27.1")
	}))
	resources := &settings.ProxyResources
	declareAmount(&f, &resources.Requests.CPU, "proxy-cpu-request")
	declareAmount(&f, &resources.Requests.Memory, "proxy-memory-request")
	declareAmount(&f, &resources.Limits.CPU, "proxy-cpu-limit")
	declareAmount(&f, &resources.Limits.Memory, "proxy-memory-limit")

	f.text(new(string), "runner-selector", "app.kubernetes.io/name in (podrunner,gitlab-runner)",
		"label `SELECTOR` of the runners, which are not restarted while CI jobs run; empty for none", func(selector string) (err error) {
			if settings.Runners = labels.Nothing(); strings.TrimSpace(selector) != "" {
				settings.Runners, err = labels.Parse(selector)
			}
			return err
		})
	f.count(&settings.PageSize, "page-size", 30, 10000, "pods per API call")
	f.count(&settings.MaxAttempts, "max-attempts", 3, 100, "restarts of one workload towards one image and set of resources")
	f.interval(&settings.StallDeadline, "stall-deadline", 10*time.Minute, "how long a restart may go without progress")
	f.interval(&settings.BackoffBase, "backoff-base", time.Second, "the first wait after a pass that does not end Ready; it doubles")
	f.interval(&settings.BackoffCap, "backoff-cap", 1000*time.Second, "the longest such wait")
	f.check("backoff-cap", func() error {
		return require(settings.BackoffCap >= settings.BackoffBase, "must not be below --backoff-base")
	})
	f.interval(&settings.Resync, "resync-interval", 10*time.Hour, "the wait after a pass that finds every proxy up to date")
	f.interval(&settings.Retry, "retry-interval", 100*time.Millisecond, "the first wait between the quick retries of an API call")
	common.declare(&f)

	return f.command("sidecars", "restart workloads whose Istio proxy is outdated, but never a CI job", func(c *cli.Context) error {
		return common.run(c, controller{
			kind:       corev1.SchemeGroupVersion.WithKind("Namespace"),
			namespaces: []string{sidecars.PlatformNamespace, settings.IstioNamespace},
			types:      runtime.NewSchemeBuilder(istiov1alpha2.AddToScheme, corev1.AddToScheme, appsv1.AddToScheme, registrationv1.AddToScheme),
			add:        func(mgr manager.Manager, config *rest.Config) error { return sidecars.Add(mgr, config, settings) },
		})
	})
}

func declareAmount(f *flagSet, into **resource.Quantity, name string) {
	f.text(new(string), name, "", "expected `QUANTITY` where the Istio resource has none (default: not compared)", optional(func(text string) error {
		amount, err := resource.ParseQuantity(text)
		*into = &amount
		return require(err == nil && amount.Sign() >= 0, "must be a quantity such as 100m or 128Mi")
	}))
}
