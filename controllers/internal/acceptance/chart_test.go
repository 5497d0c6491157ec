//go:build controlplane && linux

package acceptance

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/podrunner/gitlab-runner/test/controlplane"
	"github.com/podrunner/gitlab-runner/test/programs"
)

const releaseNamespace = "controllers"

// An identity is a service account, with the roles that our manifests give it.
type identity struct {
	namespace, name string
	config          *rest.Config
	roles           []rbacv1.Role
	// args are those of its Deployment, if it has one.
	args []string
}

// installed holds the chart's two identities, by command.
var installed = map[string]*identity{}

func render(ctx context.Context, release string, args ...string) ([]byte, error) {
	helm, err := programs.Helm.Find()
	if err != nil {
		return nil, err
	}
	manifests, err := exec.CommandContext(ctx, helm, slices.Concat(
		[]string{"template", release, root + "/deploy/controllers", "--namespace", releaseNamespace, "--set", "image.name=controllers"}, args)...).Output()
	if failure, ok := errors.AsType[*exec.ExitError](err); ok {
		return nil, fmt.Errorf("helm: %s", failure.Stderr)
	}
	return manifests, err
}

// install creates what the chart makes of one controller's example values.
func install(ctx context.Context, release, command string, args ...string) (*identity, error) {
	manifests, err := render(ctx, release, append([]string{"--values", root + "/examples/controllers/" + command + "-values.yaml"}, args...)...)
	if err != nil {
		return nil, err
	}
	return createIdentity(ctx, manifests)
}

func installChart(ctx context.Context) (err error) {
	if installed["runtime"], err = install(ctx, "shared", "runtime", "--set", "runtime.settings.namespace="); err != nil {
		return err
	}
	installed["sidecars"], err = install(ctx, "shared", "sidecars")
	return err
}

func createIdentity(ctx context.Context, manifests []byte) (*identity, error) {
	objects, err := createAll(ctx, manifests)
	if err != nil {
		return nil, err
	}
	id := &identity{}
	for _, object := range objects {
		if err := id.take(object); err != nil {
			return nil, err
		}
	}
	token, err := plane.Client.CoreV1().ServiceAccounts(id.namespace).CreateToken(ctx, id.name, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	id.config = rest.CopyConfig(plane.Config)
	id.config.BearerToken = token.Status.Token
	return id, wait.PollUntilContextTimeout(ctx, glance, patience, true, id.rolesInForce)
}

func (id *identity) user() string { return "system:serviceaccount:" + id.namespace + ":" + id.name }

// rolesInForce tries one right of each role, as the authorizer learns of them a moment late.
func (id *identity) rolesInForce(ctx context.Context) (bool, error) {
	for _, role := range id.roles {
		rule := role.Rules[0]
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: id.user(),
			ResourceAttributes: &authorizationv1.ResourceAttributes{
				Namespace: role.Namespace, Group: rule.APIGroups[0], Resource: rule.Resources[0], Verb: rule.Verbs[0],
			},
		}}
		if err := admin.Create(ctx, review); err != nil || !review.Status.Allowed {
			return false, err
		}
	}
	return true, nil
}

func (id *identity) take(object *unstructured.Unstructured) (err error) {
	switch object.GetKind() {
	case "ServiceAccount":
		id.namespace, id.name = object.GetNamespace(), object.GetName()
	case "Role", "ClusterRole":
		var role rbacv1.Role
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &role)
		id.roles = append(id.roles, role)
	case "Deployment":
		var deployment appsv1.Deployment
		if err = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &deployment); err == nil {
			id.args = deployment.Spec.Template.Spec.Containers[0].Args
		}
	}
	return err
}

// audit compares the roles with the API server's audit log. No call may have been forbidden and,
// if the identity has been through everything that it can do, no right may have gone unused.
func (id *identity) audit(exhaustive bool) error {
	calls, err := plane.Calls(id.user())
	errs := []error{err}
	for _, call := range calls {
		if call.Status == http.StatusForbidden {
			errs = append(errs, fmt.Errorf("%s lacks a right: %s", id.name, call))
		}
	}
	if !exhaustive {
		return errors.Join(errs...)
	}
	for _, role := range id.roles {
		for _, rule := range role.Rules {
			for _, resource := range rule.Resources {
				for _, verb := range rule.Verbs {
					if !slices.ContainsFunc(calls, func(c controlplane.Call) bool {
						return c.Verb == verb && c.Resource == resource && (role.Namespace == "" || role.Namespace == c.Namespace)
					}) {
						errs = append(errs, fmt.Errorf("role %s grants %s on %s, which was never used", role.Name, verb, resource))
					}
				}
			}
		}
	}
	return errors.Join(errs...)
}

func auditRights(exhaustive bool) error {
	return errors.Join(installed["runtime"].audit(exhaustive), installed["sidecars"].audit(exhaustive))
}

func TestChartRefusesBadValues(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]string{
		"runtime.enabled=false": "set runtime.enabled or sidecars.enabled",
		"runtime.enabled=true":  "set runtime.settings.gardener-project",
		"sidecars.enable=true":  "enable",
		"runtime.enabled=true,runtime.settings.gardener-project=ci": "set runtime.gardenerSecret",
	} {
		_, err := render(t.Context(), "bad", "--set", values)
		assert.ErrorContains(t, err, want, values)
	}
}

func TestChartConfinesTheRuntimeControllerToOneNamespace(t *testing.T) {
	t.Parallel()
	g := newGarden(t)
	var err error
	g.identity, err = install(t.Context(), g.name, "runtime", "--set", "runtime.settings.namespace="+g.name)
	require.NoError(t, err)
	for _, role := range g.identity.roles {
		assert.NotEmpty(t, role.Namespace, "%s holds in the whole cluster", role.Name)
	}

	g.start()
	c := g.provision(g.example("ci"))
	c.update(growBuilds)
	c.awaitApplied()
	c.delete()
	c.awaitShootDeletion()
	c.release()
	c.awaitGone()
	assert.NoError(t, g.identity.audit(false))
	assert.NoError(t, g.gardener.audit(true))
}
