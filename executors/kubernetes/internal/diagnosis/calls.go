package diagnosis

import (
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/podrunner/gitlab-runner/common/job"
)

// Delay returns what a failed call to the API server waits for, or nil if trying again is of no use.
func Delay(err error) *Wait {
	text := err.Error()
	var status apierrors.APIStatus
	switch {
	case !errors.As(err, &status):
		return &Wait{APIServer, detail("the Kubernetes API server", text)}
	case apierrors.IsForbidden(err) && mentions(text, "exceeded quota", "status unknown for quota"),
		apierrors.IsConflict(err) && mentions(text, "resourcequotas"):
		return &Wait{Quota, detail("room in the namespace's quota", text)}
	case apierrors.IsTooManyRequests(err):
		return &Wait{Throttling, detail("the Kubernetes API server, which is throttling requests", text)}
	case mentions(text, "failed calling webhook"):
		return &Wait{Webhook, detail("a failing admission webhook", text)}
	case apierrors.IsForbidden(err) && mentions(text, `serviceaccount "default" not found`):
		return &Wait{Dependency, "the namespace's default service account"}
	case status.Status().Code >= 500, apierrors.IsUnauthorized(err), mentions(text, "not yet ready to handle request"):
		return &Wait{APIServer, detail("the Kubernetes API server", text)}
	}
	return nil
}

// RightRefused reports whether the authorizer said no. Its message names the verb and the resource.
func RightRefused(err error) bool {
	return err != nil && mentions(err.Error(), "forbidden") && mentions(err.Error(), " cannot ") &&
		mentions(err.Error(), " resource ")
}

// Refusal is the failure of a job for which the API server would not do what doing says.
func Refusal(doing string, err error) *job.Failure {
	if RightRefused(err) {
		return job.Failf(job.SystemFailure, "the runner lacks a right for %s, which its Role must grant: %v", doing, err)
	}
	return job.Failf(job.ConfigurationError, "the cluster refused %s: %v", doing, err)
}
