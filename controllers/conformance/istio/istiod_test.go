//go:build linux

// Package istio tests the sidecar controller's dry runs, and our stand-in for Istio, against
// Istio's own injector and chart. It is a module of its own, so that no program depends on them.
package istio

import (
	"encoding/base64"
	"encoding/pem"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"istio.io/istio/manifests"
	"istio.io/istio/pilot/pkg/features"
	"istio.io/istio/pilot/pkg/model"
	"istio.io/istio/pkg/config/mesh"
	"istio.io/istio/pkg/config/mesh/meshwatcher"
	"istio.io/istio/pkg/kube/inject"
	"istio.io/istio/pkg/log"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/yaml"

	"github.com/podrunner/gitlab-runner/test/controlplane"
	"github.com/podrunner/gitlab-runner/test/programs"
)

const hub = "registry.test/istio"

func TestMain(m *testing.M) {
	controlplane.Isolate(programs.Helm)
	log.FindScope(log.DefaultScopeName).SetOutputLevel(log.WarnLevel)
	// Else the injector asks the nodes. A pod's annotation still chooses a native sidecar.
	features.EnableNativeSidecars = features.NativeSidecarModeDisabled
	m.Run()
}

// An istiod is one revision's injector, behind the webhooks of its chart.
type istiod struct {
	revision, chart string
	server          *httptest.Server
	handler         atomic.Pointer[http.ServeMux]
}

// install takes the chart's values as Helm's --set does. The default revision has no name.
func install(t *testing.T, client kubernetes.Interface, revision, values string) *istiod {
	t.Helper()
	d := &istiod{revision: revision, chart: t.TempDir()}
	chart, err := fs.Sub(manifests.FS, "charts/istio-control/istio-discovery")
	require.NoError(t, err)
	require.NoError(t, os.CopyFS(d.chart, chart))
	d.server = httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { d.handler.Load().ServeHTTP(w, r) }))
	t.Cleanup(d.server.Close)
	d.upgrade(t, values)

	var webhooks registrationv1.MutatingWebhookConfiguration
	d.render(t, "mutatingwebhook.yaml", values, &webhooks)
	_, err = client.AdmissionregistrationV1().MutatingWebhookConfigurations().Create(t.Context(), &webhooks, metav1.CreateOptions{})
	require.NoError(t, err)
	return d
}

// upgrade replaces the injector in place.
func (d *istiod) upgrade(t *testing.T, values string) {
	t.Helper()
	var injection, meshSettings corev1.ConfigMap
	d.render(t, "istiod-injector-configmap.yaml", values, &injection)
	d.render(t, "configmap.yaml", values, &meshSettings)
	meshConfig, err := mesh.ApplyMeshConfigDefaults(meshSettings.Data["mesh"])
	require.NoError(t, err)
	env := &model.Environment{Watcher: meshwatcher.NewTestWatcher(meshConfig)}
	env.SetPushContext(&model.PushContext{ProxyConfigs: &model.ProxyConfigs{}})

	mux := http.NewServeMux()
	_, err = inject.NewWebhook(inject.WebhookParameters{Watcher: fixedConfig(injection.Data), Env: env, Mux: mux, Revision: d.revision})
	require.NoError(t, err)
	d.handler.Store(mux)
}

func (d *istiod) render(t *testing.T, template, values string, into metav1.Object) {
	t.Helper()
	helm, err := programs.Helm.Find()
	require.NoError(t, err)
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: d.server.Certificate().Raw})
	command := exec.CommandContext(t.Context(), helm, "template", "istiod", d.chart, "--namespace", "istio-system",
		"--show-only", "templates/"+template, "--set", "global.hub="+hub, "--set", "revision="+d.revision, "--set", values,
		"--set", "istiodRemote.injectionURL="+d.server.URL+"/inject",
		"--set", "istiodRemote.injectionCABundle="+base64.StdEncoding.EncodeToString(authority))
	var complaint strings.Builder
	command.Stderr = &complaint
	manifest, err := command.Output()
	require.NoError(t, err, complaint.String())
	require.NoError(t, yaml.Unmarshal(manifest, into))
}

// A fixedConfig is the data of the injector's ConfigMap.
type fixedConfig map[string]string

func (fixedConfig) SetHandler(func(*inject.Config, string) error) {}
func (fixedConfig) Run(<-chan struct{})                           {}

func (c fixedConfig) Get() (*inject.Config, string, error) {
	config, err := inject.UnmarshalConfig([]byte(c["config"]))
	return &config, c["values"], err
}
