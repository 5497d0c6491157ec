package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/executors"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
)

// The orders for all runners of a namespace are the annotations of one Lease. A Secret of the
// same name repeats them, for replicas whose Role grants no Leases. Neither exists while there is none.
const (
	ordersName  = "podrunner-drain"
	orderPrefix = "drain.podrunner.dev/"
)

// refusalLasts is how long a kind that the Role refused is not asked for again.
const refusalLasts = 5 * time.Minute

var orderKinds = []cluster.Kind{cluster.Leases, cluster.Secrets}

// Orders reads for all entries of a process. Those with the same namespace and credentials share their calls.
type Orders struct{ readers sync.Map }

type orderReader struct {
	mu      sync.Mutex
	client  *cluster.Client
	refused map[cluster.Kind]time.Time
	read    time.Time
	orders  map[string]string
}

// Read returns the order for a runner that goes by one of these identities.
func (o *Orders) Read(ctx context.Context, k *config.Kubernetes, identities ...string) (order executors.Order, err error) {
	shared, _ := o.readers.LoadOrStore([...]string{k.Host, k.EffectiveNamespace(), k.Context, k.CAFile, k.CertFile, k.BearerToken},
		&orderReader{refused: map[cluster.Kind]time.Time{}})
	orders, err := shared.(*orderReader).latest(ctx, k)
	for _, identity := range identities {
		if order != executors.Stop && orders[orderPrefix+identity] != "" {
			order = executors.Order(orders[orderPrefix+identity])
		}
	}
	return order, err
}

func (r *orderReader) latest(ctx context.Context, settings *config.Kubernetes) (_ map[string]string, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	asked := time.Now()
	if asked.Sub(r.read) < executors.OrderInterval/3 {
		return r.orders, nil
	}
	if r.client == nil {
		if r.client, err = cluster.Connect(settings); err != nil {
			return nil, err
		}
	}
	for _, kind := range orderKinds {
		if asked.Sub(r.refused[kind]) < refusalLasts {
			continue
		}
		meta, err := r.client.Get(ctx, kind, settings.EffectiveNamespace(), ordersName)
		if apierrors.IsForbidden(err) {
			r.refused[kind] = asked
			continue
		}
		if cluster.Ignore(err, apierrors.IsNotFound) != nil {
			return nil, fmt.Errorf("cannot ask the cluster at %s whether the runner is drained: %w", r.client.Host(), err)
		}
		r.read, r.orders = asked, meta.Annotations
		return r.orders, nil
	}
	// The Role may be about to arrive. Until then, the last order stands.
	clear(r.refused)
	r.read = asked
	return r.orders, nil
}

// ErrNoRights means that the cluster's refusal will not pass by itself.
var ErrNoRights = errors.New("a right is missing")

// AnyRelease can follow an identity, to make an order replace those for the runner's single releases too.
const AnyRelease = "*"

// GiveOrder stores an order for all replicas of the runner with these identities.
func GiveOrder(ctx context.Context, settings *config.Kubernetes, order executors.Order, identities ...string) error {
	client, err := cluster.Connect(settings)
	if err != nil {
		return err
	}
	ctx, stop := context.WithTimeout(ctx, cluster.CallTimeout)
	defer stop()
	namespace, written := settings.EffectiveNamespace(), false
	raced := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	for _, kind := range orderKinds {
		err := retry.OnError(retry.DefaultRetry, raced, func() error { return writeOrder(ctx, client, kind, namespace, order, identities) })
		// What is not found at a write is the namespace.
		if err != nil && !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) {
			return fmt.Errorf("writing %s/%s in namespace %s at %s: %w", kind, ordersName, namespace, client.Host(), err)
		}
		written = written || err == nil
	}
	if !written {
		return fmt.Errorf("%w: grant get, create, update and delete on Leases or Secrets in namespace %s", ErrNoRights, namespace)
	}
	return nil
}

func writeOrder(ctx context.Context, client *cluster.Client, kind cluster.Kind, namespace string, order executors.Order, identities []string) error {
	stored, err := client.Get(ctx, kind, namespace, ordersName)
	if cluster.Ignore(err, apierrors.IsNotFound) != nil {
		return err
	}
	meta := metav1.ObjectMeta{Namespace: namespace, Name: ordersName, ResourceVersion: stored.ResourceVersion, Annotations: map[string]string{}}
	maps.Copy(meta.Annotations, stored.Annotations)
	for _, identity := range identities {
		stem, inAll := strings.CutSuffix(orderPrefix+identity, AnyRelease)
		maps.DeleteFunc(meta.Annotations, func(key, _ string) bool { return inAll && strings.HasPrefix(key, stem) })
		meta.Annotations[stem] = string(order)
	}
	maps.DeleteFunc(meta.Annotations, func(key, order string) bool { return order == "" || !strings.HasPrefix(key, orderPrefix) })

	switch {
	case len(meta.Annotations) == 0 && meta.ResourceVersion == "":
		return nil
	case len(meta.Annotations) == 0:
		return client.Delete(ctx, kind, namespace, ordersName, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &meta.ResourceVersion}})
	case kind == cluster.Leases:
		_, err = client.PutLease(ctx, meta, "gitlab-runner drain", time.Second)
	default:
		_, err = client.PutSecret(ctx, &corev1.Secret{ObjectMeta: meta})
	}
	return err
}
