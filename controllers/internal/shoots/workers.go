package shoots

import (
	"cmp"
	"slices"

	gardener "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"k8s.io/utils/ptr"

	runtimev1 "github.com/podrunner/gitlab-runner/controllers/api/runtime/v1"
)

// workersOf lists the main worker and then the additional ones.
func workersOf(spec *runtimev1.Shoot) []gardener.Worker {
	return slices.Concat(spec.Provider.Workers, spec.Provider.AdditionalWorkers)
}

func findWorker(workers []gardener.Worker, name string) *gardener.Worker {
	if i := slices.IndexFunc(workers, func(w gardener.Worker) bool { return w.Name == name }); i >= 0 {
		return &workers[i]
	}
	return nil
}

func withDefaultImage(worker gardener.Worker, settings Settings) gardener.Worker {
	image := ptr.Deref(worker.Machine.Image, gardener.ShootMachineImage{})
	image.Name = cmp.Or(image.Name, settings.ImageName)
	image.Version = new(cmp.Or(ptr.Deref(image.Version, ""), settings.ImageVersion))
	worker.Machine.Image = &image
	return worker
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
