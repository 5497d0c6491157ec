// Package workspaces keeps a runner's pool of PersistentVolumeClaims, on which projects' files stay between jobs.
// The pool's state is on the claims. choose.go and judge.go decide, and pool.go and tidy.go make the calls.
//
//   - A claim is named after its place in the pool, so replicas that race cannot make more than max.
//   - A job takes a claim by a compare-and-swap, before its pod is made.
//   - A claim is freed only with proof that the pod has stopped and gone, or was never made. Without proof it is deleted.
//   - Only a job's first pod gets one. That pod mounts the job's record, and cannot start once the record names
//     another pod or is gone. So a pod that is created late never runs on a later claim of the same name.
package workspaces

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/job"
)

const (
	// RunnerLabel is on each claim, and has the identity of its runner.
	RunnerLabel     = "podrunner.dev/workspaces"
	stateAnnotation = "podrunner.dev/workspace"
	// maxCaches is twice what GitLab allows one job.
	maxCaches = 8
)

// State is what a claim says of itself. Replicas of different releases read each other's.
type State struct {
	// Key is equal for the jobs that may use the claim, and never changes. Project and Level say it in words.
	Key     string `json:"key"`
	Project string `json:"project"`
	Level   string `json:"level"`
	// Caches are the hashes of the last job's cache keys.
	Caches []string `json:"caches,omitempty"`
	// Used is when it was last taken or freed. Expires serves a runner that does not know its idle_timeout.
	Used    time.Time `json:"used"`
	Expires time.Time `json:"expires"`
	// Missed is when a pod gave up waiting for it. A pod that runs on it clears that.
	Missed time.Time `json:"missed,omitzero"`
	// Unclean means that the last helper was killed, so its job's files are still in builds_dir.
	Unclean bool `json:"unclean,omitempty"`
	// Use and Pod are empty while it is free. The pod's name is also that of its job's record.
	Use string `json:"use,omitempty"`
	Pod string `json:"pod,omitempty"`
}

// Claim is a PersistentVolumeClaim of some runner's pool, as it was listed.
type Claim struct {
	State
	Object *corev1.PersistentVolumeClaim
	// Unreadable means that nothing is known of its State, so it may be in use.
	Unreadable bool
}

// ClaimOf reads an object that has RunnerLabel.
func ClaimOf(object *corev1.PersistentVolumeClaim) Claim {
	c := Claim{Object: object}
	if json.Unmarshal([]byte(object.Annotations[stateAnnotation]), &c.State) != nil || c.Key == "" {
		return Claim{Object: object, Unreadable: true}
	}
	return c
}

// Going reports that the claim is being deleted. Until it is gone, it keeps its place.
func (c Claim) Going() bool { return c.Object.DeletionTimestamp != nil }

// Free reports that no pod has the claim.
func (c Claim) Free() bool { return c.Use == "" && !c.Unreadable && !c.Going() }

// Bound reports that the claim has a volume.
func (c Claim) Bound() bool { return c.Object.Status.Phase == corev1.ClaimBound }

// with returns the object for a write of this state, which fails if the claim has changed since it was listed.
func (c Claim) with(state State) *corev1.PersistentVolumeClaim {
	object := *c.Object
	text, _ := json.Marshal(state) // It holds only plain values.
	object.Annotations = map[string]string{}
	maps.Copy(object.Annotations, c.Object.Annotations)
	object.Annotations[stateAnnotation] = string(text)
	return &object
}

// Manifest is a claim that is still to be made.
func Manifest(settings config.Workspaces, namespace, runner string, place int) *corev1.PersistentVolumeClaim {
	size, _ := settings.Quantity()
	object := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: nameOf(runner, place), Labels: map[string]string{RunnerLabel: runner}},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: size}},
		},
	}
	if settings.StorageClass != "" {
		object.Spec.StorageClassName = &settings.StorageClass
	}
	return object
}

func nameOf(runner string, place int) string { return fmt.Sprintf("workspace-%s-%d", runner, place) }

func placeOf(name string) int {
	place, _ := strconv.Atoi(name[strings.LastIndex(name, "-")+1:])
	return place
}

// stateFor is what a job's claim says before it is taken. A claim of another class, size or fit is of no use to the job.
func stateFor(request job.WorkspaceRequest, fit string, settings config.Workspaces) State {
	owner := request.Owner
	size, _ := settings.Quantity()
	state := State{Project: request.Project, Level: "unprotected"}
	state.Key = hash(fmt.Sprintf("%q %d %t %q %q %q %d", owner.Server, owner.ProjectID, owner.Protected, owner.Fork, fit, settings.StorageClass, size.Value()))
	if owner.Protected {
		state.Level = "protected"
	}
	if owner.Fork != "" {
		state.Level += ", fork"
	}
	for _, key := range request.CacheKeys[:min(len(request.CacheKeys), maxCaches)] {
		state.Caches = append(state.Caches, hash(key)[:12])
	}
	return state
}

func hash(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }
