// Package shoots turns a Runtime into the Gardener Shoot that it asks for. It does no I/O,
// and every error that it returns means that the Runtime's spec must change.
package shoots

import (
	"cmp"

	gardener "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	runtimev1 "github.com/podrunner/gitlab-runner/controllers/api/runtime/v1"
)

const (
	// IDAnnotation on a Shoot names the Runtime that owns it.
	IDAnnotation = "infrastructuremanager.kyma-project.io/runtime-id"

	idLabel = "kyma-project.io/runtime-id"

	defaultNetworkPlugin = "calico"
)

// Settings hold what a new Shoot or worker needs and a Runtime does not say.
type Settings struct {
	Project           string
	KubernetesVersion string
	ImageName         string
	ImageVersion      string
	// CloudProfiles are keyed by provider type.
	CloudProfiles map[string]string
	OpenStack     OpenStackSettings
}

// OpenStackSettings differ from one OpenStack installation to the next.
type OpenStackSettings struct {
	FloatingPool         string
	LoadBalancerProvider string
	ExposureClass        string
}

// Namespace is where Gardener keeps the project's Shoots.
func (s Settings) Namespace() string { return "garden-" + s.Project }

// ID is what a Runtime's Shoot has in its IDAnnotation.
func ID(rt *runtimev1.Runtime) string {
	return cmp.Or(rt.Labels[idLabel], rt.Namespace+"/"+rt.Name)
}

// Desired returns the Shoot that rt asks for: a new one if current is nil, and otherwise a copy
// of current with what has changed in rt since it was last applied. A Runtime that is recovering
// from a timeout sends all that it says.
func Desired(rt *runtimev1.Runtime, current *gardener.Shoot, settings Settings) (*gardener.Shoot, error) {
	spec := rt.Spec.Shoot.DeepCopy()
	if err := validate(spec, current, settings.Project).ToAggregate(); err != nil {
		return nil, err
	}

	shoot := current.DeepCopy()
	if current == nil {
		shoot = newShoot(spec, settings)
	}
	if err := newUpdate(spec, shoot, rt.Status.Recovering, settings).apply(&shoot.Spec); err != nil {
		return nil, err
	}
	if current == nil {
		if err := generateConfigs(&shoot.Spec.Provider, spec.Networking.Nodes, settings.OpenStack); err != nil {
			return nil, err
		}
	}
	if err := checkZones(&shoot.Spec.Provider, workersOf(spec)); err != nil {
		return nil, err
	}
	return WithRecord(rt, shoot)
}

// newShoot holds what is set only once: the defaults, and the fields that Gardener lets nobody change.
func newShoot(spec *runtimev1.Shoot, settings Settings) *gardener.Shoot {
	shoot := &gardener.Shoot{
		ObjectMeta: metav1.ObjectMeta{Name: spec.Name, Namespace: settings.Namespace()},
		Spec: gardener.ShootSpec{
			CloudProfile: &gardener.CloudProfileReference{
				Kind: constants.CloudProfileReferenceKindCloudProfile,
				Name: settings.CloudProfiles[spec.Provider.Type],
			},
			Region:     spec.Region,
			Kubernetes: gardener.Kubernetes{Version: cmp.Or(spec.Kubernetes.Version, settings.KubernetesVersion)},
			Provider: gardener.Provider{
				Type:            spec.Provider.Type,
				WorkersSettings: &gardener.WorkersSettings{SSHAccess: &gardener.SSHAccess{Enabled: false}},
			},
			Networking: &gardener.Networking{
				Type:     new(cmp.Or(spec.Networking.Type, defaultNetworkPlugin)),
				Pods:     &spec.Networking.Pods,
				Services: &spec.Networking.Services,
			},
		},
	}
	if spec.Provider.Type == openStack {
		shoot.Spec.ExposureClassName = unlessEmpty(settings.OpenStack.ExposureClass)
	}
	return shoot
}

func unlessEmpty(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

// Errors name their place in the Runtime.
var (
	shootPath    = field.NewPath("spec", "shoot")
	providerPath = shootPath.Child("provider")
	nodesPath    = shootPath.Child("networking", "nodes")
)
