package shoots

import (
	"cmp"
	"slices"

	gardener "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"k8s.io/utils/ptr"

	runtimev1 "github.com/podrunner/gitlab-runner/controllers/api/runtime/v1"
)

// requestedWorkers lists the main worker and then the additional ones, each with a whole image.
func requestedWorkers(provider runtimev1.Provider, settings Settings) []gardener.Worker {
	workers := slices.Concat(provider.Workers, provider.AdditionalWorkers)
	for i := range workers {
		image := ptr.Deref(workers[i].Machine.Image, gardener.ShootMachineImage{})
		image.Name = cmp.Or(image.Name, settings.ImageName)
		image.Version = new(cmp.Or(ptr.Deref(image.Version, ""), settings.ImageVersion))
		workers[i].Machine.Image = &image
	}
	return workers
}

// alignWorkers matches workers by name. Survivors keep the Shoot's order, and new ones go last.
func alignWorkers(requested, current []gardener.Worker) []gardener.Worker {
	var aligned []gardener.Worker
	for _, have := range current {
		if i := indexOfWorker(requested, have.Name); i >= 0 {
			aligned = append(aligned, alignWorker(requested[i], have))
		}
	}
	for _, want := range requested {
		if indexOfWorker(current, want.Name) < 0 {
			aligned = append(aligned, want)
		}
	}
	return aligned
}

func alignWorker(want, have gardener.Worker) gardener.Worker {
	want.Zones = have.Zones
	want.UpdateStrategy = cmp.Or(want.UpdateStrategy, have.UpdateStrategy)
	if image, running := want.Machine.Image, have.Machine.Image; running != nil && running.Name == image.Name {
		image.Version = new(neverLower(*image.Version, ptr.Deref(running.Version, "")))
	}
	return want
}

func indexOfWorker(workers []gardener.Worker, name string) int {
	return slices.IndexFunc(workers, func(w gardener.Worker) bool { return w.Name == name })
}

// zonesOf lists every zone once, in the order of first appearance.
func zonesOf(workers []gardener.Worker) []string {
	var zones []string
	seen := map[string]bool{}
	for _, worker := range workers {
		for _, zone := range worker.Zones {
			if !seen[zone] {
				seen[zone] = true
				zones = append(zones, zone)
			}
		}
	}
	return zones
}
