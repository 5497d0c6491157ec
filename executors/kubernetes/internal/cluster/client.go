// Package cluster is the executor's way to the Kubernetes API server.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	authorizationv1 "k8s.io/client-go/kubernetes/typed/authorization/v1"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	policyv1 "k8s.io/client-go/kubernetes/typed/policy/v1"
	storagev1 "k8s.io/client-go/kubernetes/typed/storage/v1"
	"k8s.io/client-go/metadata"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // for a kubeconfig's auth-provider
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/version"
)

// CallTimeout bounds one call. It leaves room for the slowest admission webhook.
const CallTimeout = 35 * time.Second

// ErrNoKubeconfig means that nothing names a cluster.
var ErrNoKubeconfig = errors.New("there is no kubeconfig")

// Client holds the few API groups that the executor uses.
type Client struct {
	*corev1.CoreV1Client
	Coordination  *coordinationv1.CoordinationV1Client
	Policy        *policyv1.PolicyV1Client
	Storage       *storagev1.StorageV1Client
	Metadata      metadata.Interface
	authorization *authorizationv1.AuthorizationV1Client
	config        *rest.Config
}

// Connect makes a client, and no call.
func Connect(settings *config.Kubernetes) (*Client, error) {
	base, err := restConfig(settings)
	if err != nil {
		return nil, fmt.Errorf("no cluster is configured: %w; run in a pod, set KUBECONFIG, or set host in [runners.kubernetes]", err)
	}
	if settings.BearerToken != "" {
		base = withToken(base, settings.BearerToken)
	}
	return newClient(base)
}

// As returns a client for the same server that has only this token's rights.
func (c *Client) As(token string) (*Client, error) {
	return newClient(withToken(c.config, token))
}

func withToken(base *rest.Config, token string) *rest.Config {
	anonymous := rest.AnonymousClientConfig(base)
	anonymous.BearerToken = token
	return anonymous
}

func restConfig(settings *config.Kubernetes) (*rest.Config, error) {
	if settings.Host != "" {
		return &rest.Config{Host: settings.Host, TLSClientConfig: rest.TLSClientConfig{
			CAFile: settings.CAFile, CertFile: settings.CertFile, KeyFile: settings.KeyFile,
		}}, nil
	}
	if settings.Context == "" {
		if inCluster, err := rest.InClusterConfig(); err == nil {
			return inCluster, nil
		}
	}
	found, err := kubeconfig(settings).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, ErrNoKubeconfig
	}
	return found, err
}

func kubeconfig(settings *config.Kubernetes) clientcmd.ClientConfig {
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(
		clientcmd.NewDefaultClientConfigLoadingRules(), &clientcmd.ConfigOverrides{CurrentContext: settings.Context})
}

// Target names the cluster that settings lead to, and the namespace that it suggests.
func Target(settings *config.Kubernetes) (name, namespace string, err error) {
	if settings.Host != "" {
		return settings.Host, "default", nil
	}
	if _, err := restConfig(settings); err != nil {
		return "", "", fmt.Errorf("no cluster is configured: %w; set KUBECONFIG, or name a context", err)
	}
	loader := kubeconfig(settings)
	raw, err := loader.RawConfig()
	if err != nil {
		return "", "", err
	}
	name = cmp.Or(settings.Context, raw.CurrentContext)
	if _, err := rest.InClusterConfig(); err == nil && settings.Context == "" {
		name = "in-cluster"
	}
	namespace, _, err = loader.Namespace()
	return name, namespace, err
}

func newClient(base *rest.Config) (*Client, error) {
	c := &Client{config: rest.CopyConfig(base)}
	c.config.UserAgent = "podrunner/" + version.Version
	c.config.ContentType = runtime.ContentTypeProtobuf
	// `concurrent` bounds our calls, and the server's own fairness does the rest.
	c.config.QPS = -1

	calls := rest.CopyConfig(c.config)
	calls.Wrap(func(next http.RoundTripper) http.RoundTripper { return noHiddenRetries{next} })
	shared, err := rest.HTTPClientFor(calls)
	if err != nil {
		return nil, fmt.Errorf("the cluster's credentials are unusable: %w", err)
	}
	var errs [6]error
	c.CoreV1Client, errs[0] = corev1.NewForConfigAndClient(calls, shared)
	c.Coordination, errs[1] = coordinationv1.NewForConfigAndClient(calls, shared)
	c.Policy, errs[2] = policyv1.NewForConfigAndClient(calls, shared)
	c.Metadata, errs[3] = metadata.NewForConfigAndClient(calls, shared)
	c.authorization, errs[4] = authorizationv1.NewForConfigAndClient(calls, shared)
	c.Storage, errs[5] = storagev1.NewForConfigAndClient(calls, shared)
	return c, errors.Join(errs[:]...)
}

// Host is the API server's address.
func (c *Client) Host() string { return c.config.Host }

// Ping needs no right.
func (c *Client) Ping(ctx context.Context) error {
	return c.RESTClient().Get().AbsPath("/version").Do(ctx).Error()
}

// noHiddenRetries keeps client-go from sitting out a throttled call in silence.
// Our own retries tell the job's owner what they wait for.
type noHiddenRetries struct{ next http.RoundTripper }

func (t noHiddenRetries) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if err == nil {
		response.Header.Del("Retry-After")
	}
	return response, err
}
