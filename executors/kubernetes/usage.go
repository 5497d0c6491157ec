package kubernetes

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/sizing"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/history"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/rbac"
)

// Usage is the stored history of one namespace.
type Usage struct {
	Records map[sizing.Key]sizing.Record
	// Unreadable names the parts that are left out.
	Unreadable error
}

// ReadUsage reads the history where these settings keep it.
func ReadUsage(ctx context.Context, settings *config.Kubernetes) (usage Usage, err error) {
	client, err := cluster.Connect(settings)
	if err != nil {
		return usage, err
	}
	ctx, stop := context.WithTimeout(ctx, cluster.CallTimeout)
	defer stop()
	namespace := settings.EffectiveNamespace()
	usage.Records, usage.Unreadable, err = history.Read(ctx, client.ConfigMaps(namespace))
	switch {
	case apierrors.IsForbidden(err):
		return usage, fmt.Errorf("the jobs' history is in ConfigMaps, and these credentials may not list configmaps in namespace %s; grant that", namespace)
	case err != nil:
		return usage, fmt.Errorf("reading the jobs' history in namespace %s: %w", namespace, err)
	}
	return usage, nil
}

// examineSizing is the part of Examine that the rights do not show.
func (e *executor) examineSizing(ctx context.Context, access rbac.Access) (findings []Finding) {
	if access.Can(rbac.KeepHistory) {
		usage, err := ReadUsage(ctx, e.settings)
		findings = append(findings, Finding{Subject: fmt.Sprintf("history of %d jobs", len(usage.Records)), Problem: errors.Join(err, usage.Unreadable), Tolerable: true})
	}
	if e.settings.Sizing.Apply {
		ctx, stop := context.WithTimeout(ctx, cluster.CallTimeout)
		defer stop()
		can, err := e.client.CanResize(ctx)
		if err == nil && !can {
			err = errors.New("the cluster has no pods/resize, so no running job's memory limit is raised; that takes Kubernetes 1.33")
		}
		findings = append(findings, Finding{Subject: "resizing of running pods", Problem: err, Tolerable: true})
	}
	return findings
}
