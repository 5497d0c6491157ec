package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/workspaces"
)

// The states of a Workspace.
const (
	WorkspaceFree       = "free"
	WorkspaceInUse      = "in use"
	WorkspaceDeleting   = "deleting"
	WorkspaceUnreadable = "unreadable"
)

// ErrWorkspaceInUse is the answer to the removal of one that a job has.
var ErrWorkspaceInUse = errors.New("a job is using it: try again when that has ended")

// Workspace is a PersistentVolumeClaim of some runner's pool.
type Workspace struct {
	Name      string    `json:"name"`
	Namespace string    `json:"namespace"`
	Project   string    `json:"project"`
	Level     string    `json:"level"`
	State     string    `json:"state"`
	Pod       string    `json:"pod,omitempty"`
	Size      string    `json:"size"`
	Used      time.Time `json:"used,omitzero"`

	client *cluster.Client
	claim  workspaces.Claim
}

// Workspaces lists those of all runners in the configured namespace.
func Workspaces(ctx context.Context, settings *config.Kubernetes) ([]Workspace, error) {
	client, err := cluster.Connect(settings)
	if err != nil {
		return nil, err
	}
	namespace := settings.EffectiveNamespace()
	claims, err := workspaces.List(ctx, client, namespace, workspaces.RunnerLabel)
	switch {
	case apierrors.IsForbidden(err):
		return nil, fmt.Errorf("these credentials may not list persistentvolumeclaims in namespace %s; grant that", namespace)
	case err != nil:
		return nil, fmt.Errorf("listing the workspaces in namespace %s: %w", namespace, err)
	}
	found := make([]Workspace, len(claims))
	for i, c := range claims {
		found[i] = Workspace{
			Name: c.Object.Name, Namespace: namespace, Project: c.Project, Level: c.Level, State: stateOfClaim(c), Pod: c.Pod,
			Size: c.Object.Spec.Resources.Requests.Storage().String(), Used: c.Used, client: client, claim: c,
		}
	}
	return found, nil
}

func stateOfClaim(c workspaces.Claim) string {
	switch {
	case c.Going():
		return WorkspaceDeleting
	case c.Unreadable:
		return WorkspaceUnreadable
	case c.Free():
		return WorkspaceFree
	}
	return WorkspaceInUse
}

// Remove deletes a workspace that is free, and has been since it was listed.
func (w Workspace) Remove(ctx context.Context) error {
	switch w.State {
	case WorkspaceDeleting:
		return nil
	case WorkspaceInUse:
		return ErrWorkspaceInUse
	case WorkspaceUnreadable:
		return errors.New("its annotation does not say whether a job is using it: if none is, remove it with kubectl")
	}
	err := workspaces.Remove(ctx, w.client, w.claim)
	if apierrors.IsConflict(err) {
		return ErrWorkspaceInUse
	}
	return cluster.Ignore(err, apierrors.IsNotFound)
}
