//go:build linux

// Package gardener tests the runtime controller's Shoots, and our stand-in for Gardener, against
// Gardener's own code. It is a module of its own, so that no program depends on that code.
package gardener

import (
	"context"
	"encoding/json"
	"os"
	"testing"

	"github.com/gardener/gardener/pkg/api"
	"github.com/gardener/gardener/pkg/apis/core"
	gardener "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	security "github.com/gardener/gardener/pkg/apis/security/v1alpha1"
	"github.com/gardener/gardener/pkg/apiserver/features"
	registry "github.com/gardener/gardener/pkg/apiserver/registry/core/shoot"
	coreinformers "github.com/gardener/gardener/pkg/client/core/informers/externalversions"
	securityinformers "github.com/gardener/gardener/pkg/client/security/informers/externalversions"
	seedinformers "github.com/gardener/gardener/pkg/client/seedmanagement/informers/externalversions"
	"github.com/gardener/gardener/plugin/pkg/shoot/mutator"
	"github.com/gardener/gardener/plugin/pkg/shoot/validator"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/client-go/informers"
	"sigs.k8s.io/yaml"

	"github.com/podrunner/gitlab-runner/test/controlplane"
)

func TestMain(m *testing.M) {
	controlplane.Isolate()
	features.RegisterFeatureGates()
	m.Run()
}

// A server takes a Shoot through the steps of Gardener's API server, and stores nothing.
type server struct {
	mutator   *mutator.MutateShoot
	validator *validator.ValidateShoot
}

// newServer knows one project, with bindings and a cloud profile for the provider.
func newServer(t *testing.T, provider string) server {
	t.Helper()
	// The informers never run: their stores are filled here.
	cores, securities := coreinformers.NewSharedInformerFactory(nil, 0), securityinformers.NewSharedInformerFactory(nil, 0)
	namespace := settings.Namespace()
	profile := read[gardener.CloudProfile](t, "testdata/cloudprofile.yaml")
	profile.Name, profile.Spec.Type = settings.CloudProfiles[provider], provider
	api.Scheme.Default(profile)
	require.NoError(t, cores.Core().V1beta1().CloudProfiles().Informer().GetStore().Add(profile))
	require.NoError(t, cores.Core().V1beta1().Projects().Informer().GetStore().Add(&gardener.Project{
		ObjectMeta: metav1.ObjectMeta{Name: settings.Project}, Spec: gardener.ProjectSpec{Namespace: &namespace},
	}))
	binding := metav1.ObjectMeta{Namespace: namespace, Name: bindingName}
	require.NoError(t, cores.Core().V1beta1().SecretBindings().Informer().GetStore().Add(&gardener.SecretBinding{ //nolint:staticcheck // Clusters before 1.34 use it.
		ObjectMeta: binding, Provider: &gardener.SecretBindingProvider{Type: provider}, //nolint:staticcheck // Likewise.
		SecretRef: corev1.SecretReference{Namespace: namespace, Name: "cloud"},
	}))
	require.NoError(t, securities.Security().V1alpha1().CredentialsBindings().Informer().GetStore().Add(&security.CredentialsBinding{
		ObjectMeta: binding, Provider: security.CredentialsBindingProvider{Type: provider},
		CredentialsRef: corev1.ObjectReference{APIVersion: "v1", Kind: "Secret", Namespace: namespace, Name: "cloud"},
	}))

	s, ready := server{mutator.New(), validator.New()}, func() bool { return true }
	s.mutator.AssignReadyFunc(ready)
	s.mutator.SetCoreInformerFactory(cores)
	s.validator.AssignReadyFunc(ready)
	s.validator.SetCoreInformerFactory(cores)
	s.validator.SetSecurityInformerFactory(securities)
	s.validator.SetSeedManagementInformerFactory(seedinformers.NewSharedInformerFactory(nil, 0))
	s.validator.SetKubeInformerFactory(informers.NewSharedInformerFactory(nil, 0))
	s.validator.SetAuthorizer(authorizerfactory.NewAlwaysAllowAuthorizer())
	require.NoError(t, s.validator.ValidateInitialization())
	return s
}

// write creates the Shoot if old is nil, and otherwise updates it. It returns what would be stored.
func (s server) write(t *testing.T, shoot, old *gardener.Shoot) (*gardener.Shoot, error) {
	t.Helper()
	ctx := request.WithNamespace(context.Background(), shoot.Namespace)
	next, strategy := internal(t, shoot), registry.NewStrategy(0)
	var last runtime.Object
	operation, validate := admission.Create, func() error {
		rest.FillObjectMetaSystemFields(next)
		return rest.BeforeCreate(strategy, ctx, next) // This runs ValidateShoot.
	}
	if old != nil {
		last = internal(t, old)
		operation, validate = admission.Update, func() error {
			return rest.BeforeUpdate(strategy, ctx, next, last) // This runs ValidateShootUpdate.
		}
	}
	call := admission.NewAttributesRecord(next, last, core.SchemeGroupVersion.WithKind("Shoot"), shoot.Namespace, shoot.Name,
		core.SchemeGroupVersion.WithResource("shoots"), "", operation, nil, false, &user.DefaultInfo{Name: "podrunner"})

	if err := s.mutator.Admit(ctx, call, nil); err != nil {
		return nil, err
	}
	if err := validate(); err != nil {
		return nil, err
	}
	if err := s.validator.Validate(ctx, call, nil); err != nil {
		return nil, err
	}
	stored := &gardener.Shoot{}
	require.NoError(t, api.Scheme.Convert(next, stored, nil))
	stored.ResourceVersion = "1"
	return received(t, stored), nil
}

// received is the Shoot once it has travelled as JSON and got its defaults, in a request or from storage.
func received(t *testing.T, shoot *gardener.Shoot) *gardener.Shoot {
	text, err := json.Marshal(shoot)
	require.NoError(t, err)
	decoded := &gardener.Shoot{}
	require.NoError(t, json.Unmarshal(text, decoded))
	api.Scheme.Default(decoded)
	return decoded
}

func internal(t *testing.T, shoot *gardener.Shoot) *core.Shoot {
	converted := &core.Shoot{}
	require.NoError(t, api.Scheme.Convert(received(t, shoot), converted, nil))
	return converted
}

func read[T any](t *testing.T, path string) *T {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	object := new(T)
	require.NoError(t, yaml.UnmarshalStrict(text, object))
	return object
}
