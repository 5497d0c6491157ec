package shoots

import (
	"cmp"
	"fmt"

	"github.com/Masterminds/semver/v3"
	gardener "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	runtimev1 "github.com/podrunner/gitlab-runner/controllers/api/runtime/v1"
)

// An update carries the difference between two specs of a Runtime over to a Shoot. Whatever else
// the Shoot has, from Gardener or from people, stays.
type update struct {
	last, next *runtimev1.Shoot
	// resend also sends what both specs say alike.
	resend   bool
	settings Settings
}

func newUpdate(next *runtimev1.Shoot, current *gardener.Shoot, resend bool, settings Settings) update {
	if last := lastApplied(current); last != nil {
		return update{last, next, resend, settings}
	}
	// Without a record, every field of the Runtime counts as changed, and only its workers stay.
	last := &runtimev1.Shoot{}
	for _, worker := range current.Spec.Provider.Workers {
		last.Provider.Workers = append(last.Provider.Workers, gardener.Worker{Name: worker.Name})
	}
	return update{last, next, true, settings}
}

func sends[T any](u update, last, next T) bool {
	return u.resend || !equality.Semantic.DeepEqual(last, next)
}

// optional picks the value of a field that stays on the Shoot once the Runtime drops it.
func optional[T any](u update, last, next, have *T) *T {
	if next != nil && sends(u, last, next) {
		return next
	}
	return have
}

func (u update) apply(shoot *gardener.ShootSpec) (err error) {
	last, next := u.last, u.next
	shoot.Purpose = optional(u, &last.Purpose, &next.Purpose, shoot.Purpose)
	if sends(u, last.SecretBindingName, next.SecretBindingName) || sends(u, last.CredentialsBindingName, next.CredentialsBindingName) {
		shoot.SecretBindingName = unlessEmpty(next.SecretBindingName) //nolint:staticcheck // Clusters before 1.34 use it.
		shoot.CredentialsBindingName = unlessEmpty(next.CredentialsBindingName)
	}
	if version := next.Kubernetes.Version; version != "" && sends(u, last.Kubernetes.Version, version) {
		shoot.Kubernetes.Version = neverLower(version, shoot.Kubernetes.Version)
	}
	shoot.Networking = cmp.Or(shoot.Networking, &gardener.Networking{})
	shoot.Networking.Nodes = optional(u, &last.Networking.Nodes, &next.Networking.Nodes, shoot.Networking.Nodes)
	shoot.ControlPlane = optional(u, last.ControlPlane, next.ControlPlane, shoot.ControlPlane)

	provider := &shoot.Provider
	provider.InfrastructureConfig = optional(u, last.Provider.InfrastructureConfig, next.Provider.InfrastructureConfig, provider.InfrastructureConfig)
	provider.ControlPlaneConfig = optional(u, last.Provider.ControlPlaneConfig, next.Provider.ControlPlaneConfig, provider.ControlPlaneConfig)
	provider.Workers, err = u.workers(provider.Workers)
	return err
}

// workers matches by name. Survivors keep the Shoot's order, and new ones go last.
func (u update) workers(current []gardener.Worker) ([]gardener.Worker, error) {
	last, next := workersOf(u.last), workersOf(u.next)
	var workers []gardener.Worker
	for _, have := range current {
		switch was, want := findWorker(last, have.Name), findWorker(next, have.Name); {
		case want != nil:
			worker, err := u.worker(ptr.Deref(was, gardener.Worker{}), *want, have)
			if err != nil {
				return nil, fmt.Errorf("worker %q: %w", have.Name, err)
			}
			workers = append(workers, worker)
		case was == nil:
			workers = append(workers, have) // Somebody else added it.
		}
	}
	for _, want := range next {
		if findWorker(current, want.Name) == nil && sends(u, findWorker(last, want.Name), &want) {
			workers = append(workers, withDefaultImage(want, u.settings))
		}
	}
	return workers, nil
}

func (u update) worker(last, next, have gardener.Worker) (merged gardener.Worker, err error) {
	var fields [3]object
	for i, worker := range []*gardener.Worker{&last, &next, &have} {
		if fields[i], err = runtime.DefaultUnstructuredConverter.ToUnstructured(worker); err != nil {
			return merged, err
		}
	}
	u.merge(fields[0], fields[1], fields[2])
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(fields[2], &merged); err != nil {
		return merged, err
	}

	merged.Zones = have.Zones
	merged.UpdateStrategy = optional(u, last.UpdateStrategy, next.UpdateStrategy, have.UpdateStrategy)
	merged.Machine.Image = u.image(last.Machine.Image, next.Machine.Image, have.Machine.Image)
	if merged.Machine.Type != have.Machine.Type {
		// Gardener fills this in from the type, and refuses one that is left over from another.
		merged.Machine.Architecture = next.Machine.Architecture
	}
	// Only its provider can tell which parts of this go together.
	if merged.ProviderConfig = have.ProviderConfig; !equality.Semantic.DeepEqual(last.ProviderConfig, next.ProviderConfig) || u.resend && next.ProviderConfig != nil {
		merged.ProviderConfig = next.ProviderConfig
	}
	if want, running := merged.Kubernetes, have.Kubernetes; want != nil && want.Version != nil && running != nil {
		want.Version = new(neverLower(*want.Version, ptr.Deref(running.Version, "")))
	}
	return merged, nil
}

// An object is JSON's. Workers are merged in this form, so that every field of Gardener's passes through.
type object = map[string]any

// merge applies to have the changes from last to next. A list counts as one value.
func (u update) merge(last, next, have object) {
	for key, was := range last {
		if _, kept := next[key]; kept {
			continue
		}
		inner, _ := have[key].(object)
		if dropped, ok := was.(object); ok {
			u.merge(dropped, nil, inner)
		}
		if len(inner) == 0 {
			delete(have, key)
		}
	}
	for key, want := range next {
		wanted, isObject := want.(object)
		if inner, ok := have[key].(object); ok && isObject {
			was, _ := last[key].(object)
			u.merge(was, wanted, inner)
		} else if sends(u, last[key], want) {
			have[key] = want
		}
	}
}

// image keeps the Shoot's name or version where the Runtime has none. A new name without a
// version leaves the version to Gardener, as the old one means nothing for another image.
func (u update) image(last, next, have *gardener.ShootMachineImage) *gardener.ShootMachineImage {
	if next == nil || !sends(u, last, next) {
		return have
	}
	running := ptr.Deref(have, gardener.ShootMachineImage{})
	image := &gardener.ShootMachineImage{
		Name: cmp.Or(next.Name, running.Name), Version: unlessEmpty(ptr.Deref(next.Version, "")), ProviderConfig: next.ProviderConfig,
	}
	if image.Name != running.Name {
		return image
	}
	if version := ptr.Deref(running.Version, ""); version != "" {
		image.Version = new(neverLower(ptr.Deref(image.Version, version), version))
	}
	if last == nil || last.ProviderConfig == nil {
		image.ProviderConfig = cmp.Or(next.ProviderConfig, running.ProviderConfig)
	}
	return image
}

// neverLower keeps the current version unless the requested one is higher, since Gardener's
// maintenance upgrades versions by itself.
func neverLower(requested, current string) string {
	want, wantErr := semver.NewVersion(requested)
	have, haveErr := semver.NewVersion(current)
	if wantErr == nil && haveErr == nil && !want.GreaterThan(have) {
		return current
	}
	return requested
}
