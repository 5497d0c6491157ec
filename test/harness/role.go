//go:build linux

package harness

import (
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
)

// SmallestRole is the Role that the chart makes by default. Tests run under it, which proves that it suffices.
func SmallestRole() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		Rule("", "pods", "create get list watch patch delete"),
		Rule("", "pods/exec pods/attach", "create get"),
		Rule("", "pods/log", "get"),
		Rule("", "secrets", "create get list update delete"),
		Rule("coordination.k8s.io", "leases", "create get list update delete"),
		Rule("", "events", "list watch"),
		Rule("authorization.k8s.io", "localsubjectaccessreviews", "create"),
		Rule("", "configmaps", "create list watch update"),
		Rule("", "pods/resize", "patch"),
	}
}

// Rule takes its resources and its verbs as words. Rule("*", "*", "*") allows everything.
func Rule(group, resources, verbs string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: strings.Fields(resources), Verbs: strings.Fields(verbs)}
}
