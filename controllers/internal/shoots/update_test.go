package shoots

import (
	"slices"
	"strings"
	"testing"

	gardener "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	runtimev1 "github.com/podrunner/gitlab-runner/controllers/api/runtime/v1"
)

type (
	shootSpec = *gardener.ShootSpec
	worker    = *gardener.Worker
)

func setLabel(key, value string) func(worker) {
	return func(w worker) {
		if w.Labels == nil {
			w.Labels = map[string]string{}
		}
		w.Labels[key] = value
	}
}

// What people, maintenance and other controllers do to a Shoot.
var (
	foreignEdits = []func(shootSpec){
		func(s shootSpec) {
			s.CloudProfile = &gardener.CloudProfileReference{Kind: "NamespacedCloudProfile", Name: "ours"}
		},
		func(s shootSpec) { s.Kubernetes.Version = "1.33.4" },
		func(s shootSpec) { s.Purpose = new(gardener.ShootPurposeTesting) },
		func(s shootSpec) { s.CredentialsBindingName = new("rotated") },
		func(s shootSpec) { s.Provider.WorkersSettings.SSHAccess.Enabled = true },
		func(s shootSpec) { s.Networking.Nodes = new("10.0.0.0/8") },
		func(s shootSpec) { s.Hibernation = &gardener.Hibernation{Enabled: new(false)} },
		func(s shootSpec) {
			s.ControlPlane = &gardener.ControlPlane{HighAvailability: &gardener.HighAvailability{FailureTolerance: gardener.FailureTolerance{Type: "zone"}}}
		},
		func(s shootSpec) { slices.Reverse(s.Provider.Workers) },
		func(s shootSpec) {
			theirs := *s.Provider.Workers[0].DeepCopy()
			theirs.Name = "theirs"
			s.Provider.Workers = append(s.Provider.Workers, theirs)
		},
	}
	foreignWorkerEdits = []func(worker){
		func(w worker) { w.Machine.Image = &gardener.ShootMachineImage{Name: "ubuntu", Version: new("22.4.0")} },
		func(w worker) { w.Machine.Type, w.Machine.Architecture = "arm", new("arm64") },
		func(w worker) { w.Minimum, w.Maximum = 30, 40 },
		func(w worker) { w.Volume.VolumeSize, w.Volume.Encrypted = "1Ti", new(true) },
		func(w worker) { w.Kubernetes = &gardener.WorkerKubernetes{Version: new("1.32.9")} },
		func(w worker) { w.MaxSurge = new(intstr.FromInt32(7)) },
		func(w worker) { w.Taints = []corev1.Taint{{Key: "theirs"}} },
		setLabel("theirs", "yes"),
		setLabel("pool", "theirs"),
	}
)

// An ownEdit changes the Runtime, and says what must then become of the Shoot.
type ownEdit struct {
	runtime func(*runtimev1.Shoot)
	shoot   func(shootSpec)
}

var (
	ownEdits = []ownEdit{
		{func(s *runtimev1.Shoot) { s.Purpose = "production" }, func(s shootSpec) { s.Purpose = new(gardener.ShootPurposeProduction) }},
		{func(s *runtimev1.Shoot) { s.Kubernetes.Version = "1.35" }, func(s shootSpec) { s.Kubernetes.Version = "1.35" }},
		{func(s *runtimev1.Shoot) { s.CredentialsBindingName = "next" }, func(s shootSpec) { s.CredentialsBindingName = new("next") }},
	}
	// These are the same on both sides.
	ownWorkerEdits = []func(worker){
		func(w worker) { w.Maximum = 99 },
		func(w worker) { w.Machine.Type, w.Machine.Architecture = "huge", nil },
		func(w worker) { w.Volume.Type = new("fast") },
		func(w worker) { w.Machine.Image = &gardener.ShootMachineImage{Name: "flatcar", Version: new("4.0.0")} },
		func(w worker) { w.Taints = []corev1.Taint{{Key: "ours"}} },
		func(w worker) { delete(w.Labels, "pool") },
		setLabel("ours", "yes"),
	}
)

// some draws up to three of the choices.
func some[T any](t *rapid.T, label string, choices []T) (drawn []T) {
	for _, i := range rapid.SliceOfNDistinct(rapid.IntRange(0, len(choices)-1), 0, 3, rapid.ID).Draw(t, label) {
		drawn = append(drawn, choices[i])
	}
	return drawn
}

func TestUpdateChangesOnlyWhatTheRuntimeChanged(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rt := drawRuntime(t, providerTypes...)
		spec := &rt.Spec.Shoot
		workers := []worker{&spec.Provider.Workers[0]}
		for i := range spec.Provider.AdditionalWorkers {
			workers = append(workers, &spec.Provider.AdditionalWorkers[i])
		}
		for _, w := range workers {
			setLabel("pool", "ours")(w)
		}
		shoot, err := Desired(rt, nil, testSettings)
		require.NoError(t, err)

		gardener.SetObjectDefaults_Shoot(shoot)
		for _, edit := range some(t, "foreign edits", foreignEdits) {
			edit(&shoot.Spec)
		}
		for i := range shoot.Spec.Provider.Workers {
			for _, edit := range some(t, "foreign worker edits", foreignWorkerEdits) {
				edit(&shoot.Spec.Provider.Workers[i])
			}
		}

		want := shoot.Spec.DeepCopy()
		rt.Generation++
		for _, edit := range some(t, "own edits", ownEdits) {
			edit.runtime(spec)
			edit.shoot(want)
		}
		for _, w := range workers {
			for _, edit := range some(t, "own worker edits", ownWorkerEdits) {
				edit(w)
				edit(findWorker(want.Provider.Workers, w.Name))
			}
		}
		if last := len(spec.Provider.AdditionalWorkers) - 1; last >= 0 && rapid.Bool().Draw(t, "remove a worker") {
			removed := spec.Provider.AdditionalWorkers[last].Name
			spec.Provider.AdditionalWorkers = spec.Provider.AdditionalWorkers[:last]
			want.Provider.Workers = slices.DeleteFunc(want.Provider.Workers, func(w gardener.Worker) bool { return w.Name == removed })
		}

		otherDefaults := Settings{Project: "ci", KubernetesVersion: "1.40", ImageName: "other", ImageVersion: "9999"}
		got, err := Desired(rt, shoot, otherDefaults)
		require.NoError(t, err)
		wantText, err := yaml.Marshal(want)
		require.NoError(t, err)
		gotText, err := yaml.Marshal(got.Spec)
		require.NoError(t, err)
		require.Equal(t, string(wantText), string(gotText))
	})
}

func TestUpdateOfOneWorker(t *testing.T) {
	const ubuntu = "machine: {image: {name: ubuntu, version: 22.4.0}}"
	for name, tc := range map[string]struct {
		last, next, have, want string
		resend                 bool
	}{
		"image dropped":     {last: "machine: {image: {name: ubuntu}}", have: ubuntu, want: ubuntu},
		"image named":       {next: "machine: {image: {name: ubuntu}}", have: ubuntu, want: ubuntu},
		"other image":       {next: "machine: {image: {name: suse}}", have: ubuntu, want: "machine: {image: {name: suse}}"},
		"version alone":     {next: "machine: {image: {version: 24.4.0}}", have: ubuntu, want: "machine: {image: {name: ubuntu, version: 24.4.0}}"},
		"other type":        {last: "machine: {type: a}", next: "machine: {type: b}", have: "machine: {type: a, architecture: amd64}", want: "machine: {type: b}"},
		"same type":         {resend: true, next: "machine: {type: a}", have: "machine: {type: a, architecture: arm64}", want: "machine: {type: a, architecture: arm64}"},
		"list dropped":      {last: "taints: [{key: a}]", have: "taints: [{key: a}]"},
		"object dropped":    {last: "volume: {size: 1Gi}", have: "volume: {size: 1Gi}"},
		"object is missing": {last: "volume: {type: a, size: 1Gi}", next: "volume: {type: a, size: 2Gi}", want: "volume: {type: a, size: 2Gi}"},
		"config is whole":   {last: "providerConfig: {a: 1}", next: "providerConfig: {a: 2}", have: "providerConfig: {a: 1, b: 1}", want: "providerConfig: {a: 2}"},
		"config dropped":    {last: "providerConfig: {a: 1}", have: "providerConfig: {a: 1, b: 1}"},
		"resent":            {resend: true, last: "maximum: 4", next: "maximum: 4", have: "{maximum: 9, providerConfig: {a: 1}}", want: "{maximum: 4, providerConfig: {a: 1}}"},
		"no downgrade":      {resend: true, next: "kubernetes: {version: 1.33.1}", have: "kubernetes: {version: 1.33.4}", want: "kubernetes: {version: 1.33.4}"},
	} {
		parse := func(text string) (w gardener.Worker) {
			require.NoError(t, yaml.UnmarshalStrict([]byte(text), &w), name)
			return w
		}
		got, err := update{resend: tc.resend}.worker(parse(tc.last), parse(tc.next), parse(tc.have))
		require.NoError(t, err, name)
		assert.Equal(t, parse(tc.want), got, name)
	}
}

func TestShootWithoutAReadableRecordGetsAllThatTheRuntimeSays(t *testing.T) {
	for _, record := range []string{"", "null", "{", `{"provider":7}`} {
		rt := example(t)
		current, err := Desired(rt, nil, testSettings)
		require.NoError(t, err)
		current.Spec.Kubernetes.Version, current.Spec.Provider.Workers[0].Machine.Image.Name = "1.33.4", "ubuntu"
		want := current.DeepCopy()

		current.Annotations[specAnnotation] = record
		current.Spec.Provider.Workers[0].Maximum, current.Spec.Provider.Workers[1].Name = 9, "unlisted"
		assert.False(t, Applied(rt, current), record)
		got, err := Desired(rt, current, testSettings)
		require.NoError(t, err)
		assert.Equal(t, want, got, record)
	}
}

func TestSpecTooLargeToRecordIsRefused(t *testing.T) {
	rt := example(t)
	rt.Spec.Shoot.Provider.Workers[0].CABundle = new(strings.Repeat("x", maxRecord))
	_, err := Desired(rt, nil, testSettings)
	assert.ErrorContains(t, err, "shorten it to 200 KiB")
}
