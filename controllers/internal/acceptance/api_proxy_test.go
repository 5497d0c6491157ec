//go:build controlplane && linux

package acceptance

import (
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// caseLabel marks the objects that one test's controller gets to see, of the narrowed resources.
const caseLabel = "case"

var narrowed = []string{"pods", "istios", "namespaces", "mutatingwebhookconfigurations"}

// An apiProxy is one test's way to the API server. It records calls and can refuse them. It narrows
// listings to the test's own objects, so that controllers of the whole cluster can run side by side.
type apiProxy struct {
	kubeconfig string

	mu     sync.Mutex
	calls  []call
	refuse func(call) *apierrors.StatusError
}

type call struct {
	method, path string
	query        url.Values
	at           time.Time
}

func (c call) is(method, suffix string) bool {
	return c.method == method && strings.HasSuffix(c.path, suffix)
}

func newAPIProxy(t *testing.T, id *identity, caseName string) *apiProxy {
	t.Helper()
	transport, err := rest.TransportFor(id.config)
	require.NoError(t, err)
	target, err := url.Parse(id.config.Host)
	require.NoError(t, err)
	proxy := &httputil.ReverseProxy{
		Transport: transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			if r.In.URL.Path == "/api" || r.In.URL.Path == "/apis" {
				r.Out.Header.Set("Accept", "application/json") // Discovery group by group, so that a test can hide one.
			}
			if base, query := path.Base(r.In.URL.Path), r.In.URL.Query(); slices.Contains(narrowed, base) {
				query.Set("labelSelector", strings.TrimPrefix(query.Get("labelSelector")+","+caseLabel+"="+caseName, ","))
				r.Out.URL.RawQuery = query.Encode()
			}
		},
	}

	p := &apiProxy{kubeconfig: filepath.Join(t.TempDir(), "kubeconfig")}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		refusal := p.admit(call{r.Method, r.URL.Path, r.URL.Query(), time.Now()})
		if refusal == nil {
			proxy.ServeHTTP(w, r)
			return
		}
		status := refusal.Status()
		status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(int(status.Code))
		_ = json.NewEncoder(w).Encode(status) // The caller may have gone.
	}))
	t.Cleanup(server.Close)
	require.NoError(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"proxy": {Server: server.URL}},
		Contexts:       map[string]*clientcmdapi.Context{"proxy": {Cluster: "proxy", Namespace: id.namespace}},
		CurrentContext: "proxy",
	}, p.kubeconfig))
	return p
}

func (p *apiProxy) admit(c call) *apierrors.StatusError {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.calls = append(p.calls, c)
	if p.refuse == nil {
		return nil
	}
	return p.refuse(c)
}

// refuseIf answers the calls that match with an error, until the next refuseIf or allowAll.
func (p *apiProxy) refuseIf(match func(call) bool, code int32, reason metav1.StatusReason) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refuse = func(c call) *apierrors.StatusError {
		if !match(c) {
			return nil
		}
		return &apierrors.StatusError{ErrStatus: metav1.Status{Status: metav1.StatusFailure, Code: code, Reason: reason, Message: "not today"}}
	}
}

func (p *apiProxy) forbid(method, suffix string) {
	p.refuseIf(func(c call) bool { return c.is(method, suffix) }, http.StatusForbidden, metav1.StatusReasonForbidden)
}

// hideGroup makes it look as if the group's CRDs were not installed.
func (p *apiProxy) hideGroup(group string) {
	p.refuseIf(func(c call) bool { return strings.HasPrefix(c.path, "/apis/"+group) }, http.StatusNotFound, metav1.StatusReasonNotFound)
}

func (p *apiProxy) allowAll() { p.refuseIf(func(call) bool { return false }, 0, "") }

func (p *apiProxy) seen(match func(call) bool) (calls []call) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.calls {
		if match(c) {
			calls = append(calls, c)
		}
	}
	return calls
}

func (p *apiProxy) count(method, suffix string) int {
	return len(p.seen(func(c call) bool { return c.is(method, suffix) }))
}
