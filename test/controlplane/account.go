//go:build linux

package controlplane

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
)

const (
	patience = 2 * time.Minute
	interval = 50 * time.Millisecond
)

// NewNamespace creates a namespace whose name starts with prefix, ready to take pods.
func (p *Plane) NewNamespace(ctx context.Context, prefix string) (string, error) {
	core := p.Client.CoreV1()
	namespace, err := core.Namespaces().Create(ctx,
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: prefix + "-"}}, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	_, err = core.ServiceAccounts(namespace.Name).Create(ctx,
		&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return "", err
	}
	if !p.settings.Controllers {
		return namespace.Name, nil
	}
	// Pods mount it, and the kubelet backs off if it is not there at once.
	return namespace.Name, wait.PollUntilContextTimeout(ctx, interval, patience, true, func(ctx context.Context) (bool, error) {
		_, err := core.ConfigMaps(namespace.Name).Get(ctx, "kube-root-ca.crt", metav1.GetOptions{})
		return err == nil, nil
	})
}

// An Account is a service account, for a program under test to act as.
type Account struct {
	Namespace, Name string
	// Config and Kubeconfig, the content of such a file, hold its token.
	Config     *rest.Config
	Kubeconfig []byte

	plane *Plane
}

// NewAccount creates a service account with no rights.
func (p *Plane) NewAccount(ctx context.Context, namespace, name string) (*Account, error) {
	accounts := p.Client.CoreV1().ServiceAccounts(namespace)
	if _, err := accounts.Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{}); err != nil {
		return nil, err
	}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(24 * 3600))}}
	issued, err := accounts.CreateToken(ctx, name, request, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	a := &Account{Namespace: namespace, Name: name, Config: rest.CopyConfig(p.Config), plane: p}
	a.Config.BearerToken = issued.Status.Token
	a.Kubeconfig, err = kubeconfig(p.Config.Host, p.Config.CAData, issued.Status.Token, namespace)
	return a, err
}

// User is the account's name in RBAC and in the audit log.
func (a *Account) User() string { return "system:serviceaccount:" + a.Namespace + ":" + a.Name }

// Grant replaces the account's rights in its namespace, and waits until they are in force.
func (a *Account) Grant(ctx context.Context, rules ...rbacv1.PolicyRule) error {
	rbac, meta, marker := a.plane.Client.RbacV1(), metav1.ObjectMeta{Name: a.Name}, newMarker()
	role := &rbacv1.Role{ObjectMeta: meta, Rules: append([]rbacv1.PolicyRule{marker}, rules...)}
	if _, err := rbac.Roles(a.Namespace).Update(ctx, role, metav1.UpdateOptions{}); err != nil {
		return err
	}
	binding := &rbacv1.RoleBinding{ObjectMeta: meta, Subjects: a.subjects(), RoleRef: roleRef("Role", meta.Name)}
	if _, err := rbac.RoleBindings(a.Namespace).Update(ctx, binding, metav1.UpdateOptions{}); err != nil {
		return err
	}
	return a.await(ctx, marker)
}

// GrantEverywhere is Grant for the whole cluster.
func (a *Account) GrantEverywhere(ctx context.Context, rules ...rbacv1.PolicyRule) error {
	rbac, meta, marker := a.plane.Client.RbacV1(), metav1.ObjectMeta{Name: a.Namespace + "-" + a.Name}, newMarker()
	role := &rbacv1.ClusterRole{ObjectMeta: meta, Rules: append([]rbacv1.PolicyRule{marker}, rules...)}
	if _, err := rbac.ClusterRoles().Update(ctx, role, metav1.UpdateOptions{}); err != nil {
		return err
	}
	binding := &rbacv1.ClusterRoleBinding{ObjectMeta: meta, Subjects: a.subjects(), RoleRef: roleRef("ClusterRole", meta.Name)}
	if _, err := rbac.ClusterRoleBindings().Update(ctx, binding, metav1.UpdateOptions{}); err != nil {
		return err
	}
	return a.await(ctx, marker)
}

// newMarker is a right to nothing real, which shows when the authorizer has seen a role.
func newMarker() rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{"marker.test"}, Resources: []string{rand.Text()}, Verbs: []string{"get"}}
}

func (a *Account) await(ctx context.Context, marker rbacv1.PolicyRule) error {
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: a.User(),
		ResourceAttributes: &authorizationv1.ResourceAttributes{
			Namespace: a.Namespace, Group: marker.APIGroups[0], Resource: marker.Resources[0], Verb: marker.Verbs[0],
		},
	}}
	err := wait.PollUntilContextTimeout(ctx, interval, patience, true, func(ctx context.Context) (bool, error) {
		answer, err := a.plane.Client.AuthorizationV1().SubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
		return err == nil && answer.Status.Allowed, err
	})
	if err != nil {
		return fmt.Errorf("waiting for the rights of %s: %w", a.User(), err)
	}
	return nil
}

func (a *Account) subjects() []rbacv1.Subject {
	return []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: a.Namespace, Name: a.Name}}
}

func roleRef(kind, name string) rbacv1.RoleRef {
	return rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: kind, Name: name}
}
