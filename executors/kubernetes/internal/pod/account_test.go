package pod

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/types"
)

func TestAJobGetsTheRunnersTokenOnlyIfTheConfigNamesItsAccount(t *testing.T) {
	for name, c := range map[string]struct {
		runner, kubernetes string
		withheld           bool
	}{
		"both are default":  {"default", "", true},
		"named":             {"default", `service_account = "default"`, false},
		"named in a patch":  {"runner", patchEntry("merge", "serviceAccountName: runner"), false},
		"chosen by the job": {"runner", `service_account_overwrite_allowed = ".*"`, true},
		"another account":   {"runner", "", false},
		"another namespace": {"default", `namespace = "jobs"`, false},
	} {
		objects := scene{
			kubernetes: c.kubernetes, variables: []string{patchesOn, "KUBERNETES_SERVICE_ACCOUNT_OVERWRITE=runner"},
			files: Files{account: types.NamespacedName{Namespace: "default", Name: c.runner}},
		}.build(t)
		assert.Equal(t, map[bool]*bool{true: new(false)}[c.withheld], objects.Pod.Spec.AutomountServiceAccountToken, name)
	}
}
