//go:build controlplane && linux

package acceptance

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"reflect"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	gardener "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/podrunner/gitlab-runner/controllers"
	istiov1alpha2 "github.com/podrunner/gitlab-runner/controllers/api/istio/v1alpha2"
	runtimev1 "github.com/podrunner/gitlab-runner/controllers/api/runtime/v1"
	"github.com/podrunner/gitlab-runner/test/controlplane"
	"github.com/podrunner/gitlab-runner/test/programs"
)

const (
	root = "../../.."
	// asController makes the test binary be podrunner-controllers, which saves linking that too.
	asController = "PODRUNNER_TEST_CONTROLLER"

	patience = 90 * time.Second
	glance   = 50 * time.Millisecond
)

// All tests share these.
var (
	plane *controlplane.Plane
	admin client.Client
)

func TestMain(m *testing.M) {
	if os.Getenv(asController) != "" {
		ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
		code := controllers.Run(ctx, os.Args, os.Stdout, os.Stderr)
		stop()
		os.Exit(code)
	}
	controlplane.Isolate(programs.Helm, programs.ControllerManager)
	if err := run(m); err != nil {
		fmt.Println("FAIL:", err)
		os.Exit(1)
	}
}

func run(m *testing.M) (err error) {
	// The tests mostly wait, so more can run at once than there are cores.
	if err := flag.Set("test.parallel", "6"); err != nil {
		return err
	}
	flag.Parse()
	log.SetLogger(logr.Discard())
	dir, err := os.MkdirTemp("", "controllers")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if plane, err = controlplane.Create(ctx, dir, controlplane.Options{Controllers: true}); err != nil {
		return err
	}
	defer func() {
		cancel() // Before the server goes, or the kubelet complains.
		err = errors.Join(err, plane.Close())
	}()
	if err := prepare(ctx); err != nil {
		return err
	}

	if m.Run() != 0 {
		return errors.New("tests failed")
	}
	everyTestRan := flag.Lookup("test.run").Value.String()+flag.Lookup("test.skip").Value.String()+flag.Lookup("test.list").Value.String() == ""
	return auditRights(everyTestRan)
}

func prepare(ctx context.Context) (err error) {
	types := runtime.NewScheme()
	known := runtime.NewSchemeBuilder(scheme.AddToScheme, runtimev1.AddToScheme, istiov1alpha2.AddToScheme, gardener.AddToScheme)
	if err := known.AddToScheme(types); err != nil {
		return err
	}
	if admin, err = client.New(plane.Config, client.Options{Scheme: types}); err != nil {
		return err
	}
	crds, err := filepath.Glob(root + "/deploy/crds/*.yaml")
	if err != nil {
		return err
	}
	for _, path := range append(crds, "testdata/gardener.yaml") {
		text, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		if _, err := createAll(ctx, text); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	for _, name := range []string{"kyma-system", "istio-system", releaseNamespace} {
		if err := createNamespace(ctx, name); err != nil {
			return err
		}
	}
	return errors.Join(installChart(ctx), awaitStrictGardener(ctx), startKubelet(ctx))
}

// createAll refuses unknown fields, as kubectl does.
func createAll(ctx context.Context, manifests []byte) ([]*unstructured.Unstructured, error) {
	var created []*unstructured.Unstructured
	for decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(manifests), 4096); ; {
		object := &unstructured.Unstructured{}
		switch err := decoder.Decode(&object.Object); {
		case errors.Is(err, io.EOF):
			return created, nil
		case err != nil:
			return nil, err
		case object.Object == nil:
			continue
		}
		if err := admin.Create(ctx, object, client.FieldValidation(metav1.FieldValidationStrict)); err != nil {
			return nil, err
		}
		created = append(created, object)
	}
}

func createNamespace(ctx context.Context, name string) error {
	if err := admin.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{caseLabel: name}}}); err != nil {
		return err
	}
	// Pods need it, and the controller manager may not have made it yet.
	return client.IgnoreAlreadyExists(admin.Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default", Namespace: name}}))
}

func eventually(t *testing.T, check func(c *assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, patience, glance)
}

// reread returns the object as it is stored now.
func reread[T client.Object](t require.TestingT, object T) T {
	fresh := reflect.New(reflect.TypeFor[T]().Elem()).Interface().(T)
	require.NoError(t, admin.Get(context.Background(), client.ObjectKeyFromObject(object), fresh))
	return fresh
}

// edit changes an object, though controllers write to it too.
func edit[T client.Object](t *testing.T, object T, change func(T)) {
	t.Helper()
	write(t, object, change, func(changed T, patch client.Patch) error { return admin.Patch(t.Context(), changed, patch) })
}

func editStatus[T client.Object](t *testing.T, object T, change func(T)) {
	t.Helper()
	write(t, object, change, func(changed T, patch client.Patch) error { return admin.Status().Patch(t.Context(), changed, patch) })
}

func write[T client.Object](t *testing.T, object T, change func(T), send func(T, client.Patch) error) {
	t.Helper()
	require.NoError(t, retry.RetryOnConflict(wait.Backoff{Steps: 100, Duration: glance}, func() error {
		changed := reread(t, object)
		patch := client.MergeFromWithOptions(changed.DeepCopyObject().(T), client.MergeFromWithOptimisticLock{})
		change(changed)
		return send(changed, patch)
	}))
}

func awaitEvent(t *testing.T, about client.Object, eventType, reason, note string) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) {
		var events corev1.EventList
		require.NoError(c, admin.List(t.Context(), &events, client.InNamespace(about.GetNamespace()),
			client.MatchingFields{"involvedObject.uid": string(about.GetUID()), "reason": reason, "type": eventType}))
		require.NotEmpty(c, events.Items)
		assert.Contains(c, events.Items[0].Message, note)
	})
}

var cases atomic.Int64

// newCase names a test's own things. It is short, as a project's name must be.
func newCase() string { return fmt.Sprint("c", cases.Add(1)) }
