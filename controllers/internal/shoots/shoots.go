// Package shoots turns a Runtime into the Gardener Shoot that it asks for. It does no I/O,
// and every error that it returns means that the Runtime's spec must change.
package shoots

import (
	"cmp"
	"strconv"

	"github.com/Masterminds/semver/v3"
	gardener "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	runtimev1 "github.com/podrunner/gitlab-runner/controllers/api/runtime/v1"
)

const (
	// IDAnnotation on a Shoot names the Runtime that owns it.
	IDAnnotation = "infrastructuremanager.kyma-project.io/runtime-id"

	generationAnnotation = "infrastructuremanager.kyma-project.io/runtime-generation"
	idLabel              = "kyma-project.io/runtime-id"
)

// Settings hold what a Shoot needs and a Runtime does not say.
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

// AppliedGeneration is the generation of the Runtime that the Shoot last got, or 0.
func AppliedGeneration(shoot *gardener.Shoot) int64 {
	generation, err := strconv.ParseInt(shoot.Annotations[generationAnnotation], 10, 64)
	if err != nil {
		return 0
	}
	return generation
}

// Desired returns the Shoot that rt asks for: a new one if current is nil, and otherwise a
// copy of current in which only what a Runtime decides has changed.
func Desired(rt *runtimev1.Runtime, current *gardener.Shoot, settings Settings) (*gardener.Shoot, error) {
	spec := rt.Spec.Shoot.DeepCopy()
	if err := validate(spec, current, settings.Project).ToAggregate(); err != nil {
		return nil, err
	}

	shoot := current.DeepCopy()
	if current == nil {
		shoot = newShoot(spec, settings)
	}
	metav1.SetMetaDataAnnotation(&shoot.ObjectMeta, IDAnnotation, ID(rt))
	metav1.SetMetaDataAnnotation(&shoot.ObjectMeta, generationAnnotation, strconv.FormatInt(rt.Generation, 10))
	applyCluster(&shoot.Spec, spec, settings)

	provider := &shoot.Spec.Provider
	requested := requestedWorkers(spec.Provider, settings)
	provider.Workers = alignWorkers(requested, provider.Workers)
	provider.InfrastructureConfig = cmp.Or(spec.Provider.InfrastructureConfig, provider.InfrastructureConfig)
	provider.ControlPlaneConfig = cmp.Or(spec.Provider.ControlPlaneConfig, provider.ControlPlaneConfig)
	if current == nil {
		if err := generateConfigs(provider, spec.Networking.Nodes, settings.OpenStack); err != nil {
			return nil, err
		}
	}
	if err := checkZones(provider, requested); err != nil {
		return nil, err
	}
	return shoot, nil
}

// newShoot holds the fields that Gardener lets nobody change later.
func newShoot(spec *runtimev1.Shoot, settings Settings) *gardener.Shoot {
	shoot := &gardener.Shoot{
		ObjectMeta: metav1.ObjectMeta{Name: spec.Name, Namespace: settings.Namespace()},
		Spec: gardener.ShootSpec{
			Region:   spec.Region,
			Provider: gardener.Provider{Type: spec.Provider.Type},
			Networking: &gardener.Networking{
				Type:     &spec.Networking.Type,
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

func applyCluster(shoot *gardener.ShootSpec, spec *runtimev1.Shoot, settings Settings) {
	shoot.Purpose = &spec.Purpose
	shoot.SecretBindingName = unlessEmpty(spec.SecretBindingName) //nolint:staticcheck // Clusters before 1.34 use it.
	shoot.CredentialsBindingName = unlessEmpty(spec.CredentialsBindingName)
	shoot.Kubernetes.Version = neverLower(cmp.Or(spec.Kubernetes.Version, settings.KubernetesVersion), shoot.Kubernetes.Version)
	shoot.Networking = cmp.Or(shoot.Networking, &gardener.Networking{})
	shoot.Networking.Nodes = &spec.Networking.Nodes
	shoot.ControlPlane = cmp.Or(spec.ControlPlane, shoot.ControlPlane)
	shoot.CloudProfile = &gardener.CloudProfileReference{
		Kind: constants.CloudProfileReferenceKindCloudProfile,
		Name: settings.CloudProfiles[spec.Provider.Type],
	}
	shoot.Provider.WorkersSettings = cmp.Or(shoot.Provider.WorkersSettings, &gardener.WorkersSettings{})
	shoot.Provider.WorkersSettings.SSHAccess = &gardener.SSHAccess{Enabled: false}
}

// neverLower keeps the current version if it is the higher one, since Gardener's maintenance
// upgrades versions by itself.
func neverLower(requested, current string) string {
	want, wantErr := semver.NewVersion(requested)
	have, haveErr := semver.NewVersion(current)
	if wantErr == nil && haveErr == nil && have.GreaterThan(want) {
		return current
	}
	return requested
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
