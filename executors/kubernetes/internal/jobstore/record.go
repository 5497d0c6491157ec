package jobstore

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/runnerlog"
)

// This release reads the formats from oldestVersion to version, and writes the last.
const oldestVersion, version = 1, 2

const (
	recordKey  = "record"
	payloadKey = "payload"
	// maxPayload is above what GitLab's client accepts.
	maxPayload = 128 << 20
)

// Record is what a runner needs to know of a job that it takes over.
type Record struct {
	Version int        `json:"version"`
	Ticket  job.Ticket `json:"ticket"`
	// Server is where the payload came from. It is kept until the job is planned.
	Server plan.Server `json:"server,omitzero"`
	// Objects are nil until the job is planned. Suffix completes their names.
	Objects *pod.Objects `json:"objects,omitempty"`
	Suffix  string       `json:"suffix"`
	// Pod names the only pod that may run the job.
	Pod    string    `json:"pod,omitempty"`
	PodUID types.UID `json:"pod_uid,omitempty"`
	// OwnsNamespace means that the namespace in Objects was made for this job.
	OwnsNamespace bool `json:"owns_namespace,omitempty"`
	// Workspace is that of Pod. Only a job's first pod has one.
	Workspace *pod.Workspace `json:"workspace,omitempty"`
	Progress
	// Notice is the plan's. It is 0 for a helper that lets the script run until the pod is killed.
	Notice time.Duration `json:"notice,omitempty"`
	// RerunAfter is how long after the hand-out the job last started again.
	RerunAfter time.Duration `json:"rerun_after,omitempty"`
	// LogSize is what the log had before the Verdict. In a longer one, the closing line has been written.
	LogSize int64              `json:"log_size,omitempty"`
	Notices []runnerlog.Notice `json:"notices,omitempty"`

	// Hooks are user code that runs without the build container, so such a job waits for the runner.
	Hooks       bool `json:"hooks,omitempty"`
	Timestamps  bool `json:"timestamps,omitempty"`
	ServiceLogs bool `json:"service_logs,omitempty"`
	PodEvents   bool `json:"pod_events,omitempty"`
}

// Progress is how far a job has come.
type Progress struct {
	// Bound means that the pod may have been told to run the job. Until that is stored, nobody tells it.
	Bound bool `json:"bound,omitempty"`
	// SelfStart means that the pod starts the job before a runner has said hello.
	SelfStart    bool `json:"self_start,omitempty"`
	Replacements int  `json:"replacements,omitempty"`
	Reruns       int  `json:"reruns,omitempty"`
	// Uploads means that the pod has been allowed to upload, so the job cannot run again.
	Uploads bool `json:"uploads,omitempty"`
	// Verdict is set once a runner has ended the job without its helper.
	Verdict *wire.Result `json:"verdict,omitempty"`
	// HeldUntil is set for a failed job whose pod stays for a shell.
	HeldUntil time.Time `json:"held_until,omitzero"`
}

// Job is a Record with what its Secret holds besides.
type Job struct {
	Record
	// Meta is the Secret's. It has no resource version until a write has been answered.
	Meta metav1.ObjectMeta
	// Epoch grows with each takeover.
	Epoch int
	// Plan is encoded, and Payload is from PackPayload. Either is nil if it is not known.
	Plan, Payload []byte
}

// PodName is empty until the job is planned.
func (j Job) PodName() types.NamespacedName {
	if j.Objects == nil {
		return types.NamespacedName{}
	}
	return types.NamespacedName{Namespace: j.Objects.Pod.Namespace, Name: j.Pod}
}

// Name is the Secret's.
func (j Job) Name() types.NamespacedName { return NameOf(j.Meta) }

// ServesPod reports that the job's pod mounts this Secret, and needs no other.
func (j Job) ServesPod() bool { return j.PodName() == j.Name() }

// NameOf returns an object's namespace and name.
func NameOf(meta metav1.ObjectMeta) types.NamespacedName {
	return types.NamespacedName{Namespace: meta.Namespace, Name: meta.Name}
}

// PackPayload returns nil if the payload cannot fit in a Secret.
func PackPayload(payload []byte) []byte {
	if len(payload) == 0 {
		return nil
	}
	var packed bytes.Buffer
	zip, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed) // The level is valid, and a buffer takes all.
	for piece := range slices.Chunk(payload, corev1.MaxSecretSize) {
		if _, _ = zip.Write(piece); packed.Len() > corev1.MaxSecretSize {
			return nil
		}
	}
	_ = zip.Close()
	return packed.Bytes()
}

// UnpackPayload is the inverse of PackPayload.
func UnpackPayload(packed []byte) ([]byte, error) {
	zip, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(zip, maxPayload))
}

// PodData is what the Secret of a pod holds, if that is not the job's own.
func (j Job) PodData() (map[string][]byte, error) {
	data := j.filesOfPod()
	return data, j.addPlan(data)
}

func (j Job) filesOfPod() map[string][]byte {
	data := map[string][]byte{wire.PlanFile: {}, wire.StartFile: {}}
	maps.Copy(data, j.Objects.SecretData)
	if j.SelfStart {
		data[wire.StartFile] = []byte(wire.StartFile)
	}
	return data
}

func (j Job) addPlan(data map[string][]byte) error {
	if size := sizeOf(data); size > corev1.MaxSecretSize {
		return job.Failf(job.ConfigurationError,
			"the pod, its registry logins and its services' variables take %d KiB, and a Secret holds 1024: make some variables smaller", size>>10)
	}
	addIfItFits(data, wire.PlanFile, j.Plan)
	return nil
}

func addIfItFits(data map[string][]byte, key string, value []byte) {
	if len(value) > 0 && sizeOf(data)+len(value) <= corev1.MaxSecretSize {
		data[key] = value
	}
}

// sizeOf leaves room for what later writes add to the record, so that they drop nothing.
func sizeOf(data map[string][]byte) int {
	size := 4 << 10
	for _, value := range data {
		size += len(value)
	}
	return size
}

// data holds the plan if that fits, and else the payload if that does.
func (j Job) data() (data map[string][]byte, err error) {
	// A Secret's type cannot change, and that of a pull secret needs this key.
	data = map[string][]byte{corev1.DockerConfigJsonKey: []byte("{}")}
	if j.ServesPod() {
		maps.Copy(data, j.filesOfPod())
	}
	j.Version = version
	if data[recordKey], err = plan.Pack(j.Record); err != nil {
		return nil, err
	}
	if err := j.addPlan(data); err != nil {
		return nil, err
	}
	if len(data[wire.PlanFile]) == 0 {
		addIfItFits(data, payloadKey, j.Payload)
	}
	return data, nil
}

// formatOne has the field that only the first format has, beside the others.
type formatOne struct {
	Record
	// Unbound means that the runner could not update the Secret, so its lack of an owner proves nothing.
	Unbound bool `json:"unbound"`
}

func read(secret *corev1.Secret) (Job, error) {
	stored, err := plan.Unpack[formatOne](secret.Data[recordKey])
	switch {
	case err != nil:
		return Job{}, fmt.Errorf("%w: the Secret %s holds no job: %w", errUnreadable, secret.Name, err)
	case stored.Version < oldestVersion || stored.Version > version:
		return Job{}, fmt.Errorf("%w: the Secret %s has format %d, and this release reads formats %d to %d",
			errUnreadable, secret.Name, stored.Version, oldestVersion, version)
	case stored.Objects != nil && stored.Objects.Pod == nil, stored.Objects == nil && (stored.Version == 1 || stored.Bound):
		return Job{}, fmt.Errorf("%w: the Secret %s describes no pod", errUnreadable, secret.Name)
	}
	j := Job{Record: stored.Record, Meta: secret.ObjectMeta, Epoch: epochOf(secret.ObjectMeta), Plan: secret.Data[wire.PlanFile], Payload: secret.Data[payloadKey]}
	if stored.Version == 1 {
		// The Secret was always the pod's own, and said the rest by itself.
		j.Objects.Pod.Namespace, j.Pod, j.OwnsNamespace = secret.Namespace, secret.Name, j.Objects.Namespace != nil
		j.Bound, j.SelfStart = stored.Unbound || len(secret.OwnerReferences) > 0, len(secret.Data[wire.StartFile]) > 0
		if len(secret.OwnerReferences) > 0 {
			j.PodUID = secret.OwnerReferences[0].UID
		}
	}
	return j, nil
}

// The annotations by which a job's pod and record describe it to people.
const (
	NameAnnotation     = "podrunner.dev/job-name"
	ProjectAnnotation  = "podrunner.dev/project"
	TakenAnnotation    = "podrunner.dev/taken"
	DeadlineAnnotation = "podrunner.dev/deadline"
)

// Mark gives an object the labels and annotations of a job that a runner holds.
func Mark(meta *metav1.ObjectMeta, runner, holder string, ticket job.Ticket) {
	meta.Labels = with(meta.Labels, map[string]string{
		pod.RunnerLabel: runner, pod.HolderLabel: holder, pod.JobLabel: strconv.FormatInt(ticket.ID, 10),
	})
	meta.Annotations = with(meta.Annotations, map[string]string{
		NameAnnotation: ticket.Name, ProjectAnnotation: ticket.Project,
		TakenAnnotation: ticket.Taken.UTC().Format(time.RFC3339), DeadlineAnnotation: ticket.Deadline().UTC().Format(time.RFC3339),
	})
}

// with returns ours, and those of theirs that it lacks.
func with(theirs, ours map[string]string) map[string]string {
	for key, value := range theirs {
		if _, set := ours[key]; !set {
			ours[key] = value
		}
	}
	return ours
}
