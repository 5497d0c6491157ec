package shoots

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/Masterminds/semver/v3"
	gardener "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	runtimev1 "github.com/podrunner/gitlab-runner/controllers/api/runtime/v1"
)

// Gardener's limits, which keep the names of cloud resources short enough.
const (
	maxNameWithProject = 21
	maxWorkerName      = 15
)

// validate checks what the CRD's schema does not, and finds all problems at once.
func validate(spec *runtimev1.Shoot, current *gardener.Shoot, project string) field.ErrorList {
	var errs field.ErrorList
	if len(spec.Name)+len(project) > maxNameWithProject {
		errs = append(errs, field.Invalid(shootPath.Child("name"), spec.Name,
			fmt.Sprintf("must have at most %d characters together with the project name %q", maxNameWithProject, project)))
	}
	if (spec.SecretBindingName == "") == (spec.CredentialsBindingName == "") {
		errs = append(errs, field.Invalid(shootPath.Child("credentialsBindingName"), spec.CredentialsBindingName,
			"set exactly one of credentialsBindingName and secretBindingName"))
	}
	if version := spec.Kubernetes.Version; version != "" {
		if _, err := semver.NewVersion(version); err != nil {
			errs = append(errs, field.Invalid(shootPath.Child("kubernetes", "version"), version, "must be a version such as 1.34 or 1.34.2"))
		}
	}
	if !slices.Contains(providerTypes, spec.Provider.Type) {
		errs = append(errs, field.NotSupported(providerPath.Child("type"), spec.Provider.Type, providerTypes))
	}
	return slices.Concat(errs, validateNetworking(spec), validateWorkers(spec.Provider), validateUnchanged(spec, current))
}

func validateNetworking(spec *runtimev1.Shoot) (errs field.ErrorList) {
	for _, cidr := range []struct{ name, value string }{
		{"nodes", spec.Networking.Nodes}, {"pods", spec.Networking.Pods}, {"services", spec.Networking.Services},
	} {
		if _, err := netip.ParsePrefix(cidr.value); err != nil {
			errs = append(errs, field.Invalid(shootPath.Child("networking", cidr.name), cidr.value, "must be a CIDR such as 10.250.0.0/16"))
		}
	}
	if len(errs) == 0 && hasZoneSubnets(spec.Provider.Type) {
		if _, err := parseNodes(spec.Networking.Nodes); err != nil {
			errs = append(errs, field.Invalid(nodesPath, spec.Networking.Nodes, err.Error()))
		}
	}
	return errs
}

func validateWorkers(provider runtimev1.Provider) (errs field.ErrorList) {
	if n := len(provider.Workers); n != 1 {
		errs = append(errs, field.Invalid(providerPath.Child("workers"), n, "must have exactly one entry; further pools go in additionalWorkers"))
	}
	names := map[string]bool{}
	check := func(list string, workers []gardener.Worker) {
		for i, worker := range workers {
			path := providerPath.Child(list).Index(i)
			if names[worker.Name] {
				errs = append(errs, field.Invalid(path.Child("name"), worker.Name, "must be unique across workers and additionalWorkers"))
			}
			names[worker.Name] = true
			errs = append(errs, validateWorker(path, worker, provider.Type)...)
		}
	}
	check("workers", provider.Workers)
	check("additionalWorkers", provider.AdditionalWorkers)
	return errs
}

// validateWorker leaves zones to checkZones: whether it needs any depends on the configs.
func validateWorker(path *field.Path, worker gardener.Worker, providerType string) (errs field.ErrorList) {
	if worker.Name == "" || len(worker.Name) > maxWorkerName {
		errs = append(errs, field.Invalid(path.Child("name"), worker.Name, fmt.Sprintf("must have 1 to %d characters", maxWorkerName)))
	}
	if worker.Machine.Type == "" {
		errs = append(errs, field.Required(path.Child("machine", "type"), ""))
	}
	if worker.Minimum < 0 || worker.Minimum > worker.Maximum {
		errs = append(errs, field.Invalid(path.Child("minimum"), worker.Minimum, fmt.Sprintf("must be from 0 to maximum (%d)", worker.Maximum)))
	}
	if providerType == aws || providerType == azure {
		volume := ptr.Deref(worker.Volume, gardener.Volume{})
		if ptr.Deref(volume.Type, "") == "" {
			errs = append(errs, field.Required(path.Child("volume", "type"), "on "+providerType))
		}
		if volume.VolumeSize == "" {
			errs = append(errs, field.Required(path.Child("volume", "size"), "on "+providerType))
		}
	}
	return errs
}

// validateUnchanged finds what the CRD cannot refuse: the Shoot may be older than its Runtime,
// or have got its networking type by default.
func validateUnchanged(spec *runtimev1.Shoot, current *gardener.Shoot) (errs field.ErrorList) {
	if current == nil {
		return nil
	}
	check := func(path *field.Path, want, have string) {
		if want != have {
			errs = append(errs, field.Invalid(path, want, fmt.Sprintf("is immutable, and the Shoot has %q", have)))
		}
	}
	networking := ptr.Deref(current.Spec.Networking, gardener.Networking{})
	check(shootPath.Child("region"), spec.Region, current.Spec.Region)
	check(providerPath.Child("type"), spec.Provider.Type, current.Spec.Provider.Type)
	if spec.Networking.Type != "" {
		check(shootPath.Child("networking", "type"), spec.Networking.Type, ptr.Deref(networking.Type, ""))
	}
	check(shootPath.Child("networking", "pods"), spec.Networking.Pods, ptr.Deref(networking.Pods, ""))
	check(shootPath.Child("networking", "services"), spec.Networking.Services, ptr.Deref(networking.Services, ""))
	return errs
}
