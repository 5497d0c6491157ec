package podstatus

import (
	"errors"
	"regexp"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/job"
)

// refusalGrace tells a missing right from an API server that has just started, and has yet to read the Roles.
const refusalGrace = 10 * time.Second

// Problem is what a failed call means for a job.
type Problem struct {
	// Failure is the job's result if the problem does not pass.
	Failure *job.Failure
	// Wait is set if it may pass.
	Wait Wait
	// Grace is how long a problem with no Wait is tried again all the same.
	Grace time.Duration
	// MaxTries and Pause are zero unless the config sets them.
	MaxTries int
	Pause    time.Duration
	// Unclear means that the call may have taken effect, or still may.
	Unclear bool
}

func (p *Problem) Error() string { return p.Failure.Message }

// OfCall reads the error of a call to the API server that was made for what doing says.
func OfCall(doing string, err error, settings *config.Kubernetes) *Problem {
	if problem, ok := errors.AsType[*Problem](err); ok {
		return problem
	}
	if _, ok := errors.AsType[*job.Failure](err); ok {
		return &Problem{Failure: job.AsFailure(err)}
	}
	p := &Problem{Wait: Delay(err)}
	p.Unclear = p.Wait.Cause == APIServer && !apierrors.IsUnauthorized(err)
	for text, tries := range settings.RetryLimits {
		if strings.Contains(err.Error(), text) {
			p.MaxTries = max(p.MaxTries, tries)
		}
	}
	switch {
	case p.MaxTries > 0 && p.Wait.Cause == "":
		p.Wait = Wait{Cause: APIServer, For: "the API server to stop giving an error that retry_limits names: " + err.Error()}
	case p.MaxTries == 0 && p.Wait.Cause == APIServer:
		p.MaxTries = settings.RetryLimit
	}
	switch {
	case p.Wait.Cause != "":
		p.Failure = job.Failf(job.SystemFailure, "%s failed as often as retry_limit or retry_limits allow: %v", doing, err)
	case RightRefused(err):
		p.Failure, p.Grace = lacksRight(doing, err), refusalGrace
	default:
		p.Failure = job.Failf(job.ConfigurationError, "the cluster refused %s: %v", doing, err)
	}
	return p
}

// OfStream reads the error that ended a stream, or kept it from opening.
func OfStream(err error) *Problem {
	if _, ok := errors.AsType[*job.Failure](err); ok {
		return &Problem{Failure: job.AsFailure(err)}
	}
	if RightRefused(err) {
		return &Problem{Failure: lacksRight("opening a stream to the job's pod", err), Grace: refusalGrace}
	}
	return &Problem{Failure: job.AsFailure(err), Wait: Wait{Cause: Stream, For: detail("a stream to the pod", err.Error())}}
}

func lacksRight(doing string, err error) *job.Failure {
	return job.Failf(job.SystemFailure, "the runner lacks a right for %s, which its Role must grant: %v", doing, err).Because(job.CauseMissingRight)
}

// Delay returns what a failed call to the API server waits for: nothing, if trying again is of no use.
func Delay(err error) Wait {
	text := err.Error()
	var status apierrors.APIStatus
	switch {
	case !errors.As(err, &status):
		return Wait{Cause: APIServer, For: detail("the Kubernetes API server", text)}
	case apierrors.IsForbidden(err) && exceedsWholeQuota(text):
		return Wait{Cause: Quota, For: detail("a larger quota, since the job asks for more than the namespace may have in all", text)}
	case apierrors.IsForbidden(err) && mentions(text, "exceeded quota", "status unknown for quota"),
		apierrors.IsConflict(err) && mentions(text, "resourcequotas"):
		return Wait{Cause: Quota, For: detail("room in the namespace's quota", text), NeedsRoom: true}
	case apierrors.IsTooManyRequests(err):
		return Wait{Cause: Throttling, For: detail("the Kubernetes API server, which is throttling requests", text)}
	case mentions(text, "failed calling webhook"):
		return Wait{Cause: Webhook, For: detail("a failing admission webhook", text)}
	case apierrors.IsForbidden(err) && mentions(text, `serviceaccount "default" not found`):
		return Wait{Cause: Dependency, For: "the namespace's default service account"}
	case status.Status().Code >= 500, apierrors.IsUnauthorized(err), mentions(text, "not yet ready to handle request"):
		return Wait{Cause: APIServer, For: detail("the Kubernetes API server", text)}
	}
	return Wait{}
}

var quotaFigures = regexp.MustCompile(`exceeded quota: .*requested: (\S+), used: \S+, limited: (\S+)`)

// exceedsWholeQuota is false where no pods are allowed: that holds up every job, and not just this one.
func exceedsWholeQuota(text string) bool {
	figures := quotaFigures.FindStringSubmatch(text)
	if figures == nil {
		return false
	}
	limits := quantities(figures[2])
	for name, requested := range quantities(figures[1]) {
		if limit, ok := limits[name]; ok && requested.Cmp(limit) > 0 && name != "pods" && name != "count/pods" {
			return true
		}
	}
	return false
}

func quantities(list string) map[string]resource.Quantity {
	all := map[string]resource.Quantity{}
	for pair := range strings.SplitSeq(list, ",") {
		name, text, _ := strings.Cut(pair, "=")
		if quantity, err := resource.ParseQuantity(text); err == nil {
			all[name] = quantity
		}
	}
	return all
}

// RightRefused reports whether the authorizer said no. Its message names the verb and the resource.
func RightRefused(err error) bool {
	return err != nil && mentions(err.Error(), "forbidden") && mentions(err.Error(), " cannot ") &&
		mentions(err.Error(), " resource ")
}
