package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"github.com/podrunner/gitlab-runner/common/config/internal/tomldoc"
	"github.com/podrunner/gitlab-runner/featureflags"
)

func (d *decoder) checkPatchFlag(node *tomldoc.Node, runner *Runner) {
	const flag = featureflags.UseAdvancedPodSpecConfiguration
	if patches := node.Child("kubernetes").Child("pod_spec"); patches != nil && len(runner.Kubernetes.PodSpec) > 0 && !runner.Flags().On(flag) {
		d.warn(patches, "the pod_spec patches are ignored while %s is off: set it to true in [runners.feature_flags]", flag)
	}
}

func (d *decoder) checkPatch(node *tomldoc.Node, patch *PodSpecPatch) {
	subject := describePatch(node)
	text, at := []byte(patch.Patch), cmp.Or(node.Child("patch"), node)
	switch {
	case patch.Patch == "" && patch.PatchPath == "":
		d.warn(node, "%s changes nothing: give it patch or patch_path", subject)
		return
	case patch.Patch != "" && patch.PatchPath != "":
		d.warn(node, "%s has both patch and patch_path: keep one", subject)
		return
	case patch.PatchPath != "" && !d.strict:
		return // the file is read for each job, and may come later
	case patch.PatchPath != "":
		var err error
		at = cmp.Or(node.Child("patch_path"), node)
		if text, err = readText(patch.PatchPath); err != nil {
			d.warn(at, "%s cannot be read: %v", subject, err)
			return
		}
	}
	for _, err := range patchFaults(text, patch.PatchType) {
		d.warn(at, "%s %v", subject, err)
	}
}

func describePatch(node *tomldoc.Node) string {
	if name := node.Child("name").Text(); name != "" {
		return fmt.Sprintf("the pod_spec patch %q", shorten(name))
	}
	return "the pod_spec patch"
}

// patchFaults finds what can be told without a pod to try the patch on.
func patchFaults(text []byte, patchType string) []error {
	text, err := yaml.YAMLToJSON(text)
	if err != nil {
		return []error{fmt.Errorf("is neither YAML nor JSON: %w", err)}
	}
	if patchType == "json" {
		return nil
	}
	var fields map[string]any
	if json.Unmarshal(text, &fields) != nil {
		return []error{errors.New(`must hold fields of a pod's spec; for a list of operations, set patch_type = "json"`)}
	}
	dropDirectives(fields)
	text, _ = json.Marshal(fields)
	unknown, err := strictjson.UnmarshalStrict(text, &corev1.PodSpec{})
	if err != nil {
		return []error{fmt.Errorf("does not fit a pod's spec: %w", err)}
	}
	for i, err := range unknown {
		unknown[i] = fmt.Errorf("has an %w: a patch starts inside the pod's spec, and uses Kubernetes' names", err)
	}
	return unknown
}

// dropDirectives removes $patch and its like, which steer a strategic merge and are no fields.
func dropDirectives(value any) {
	switch value := value.(type) {
	case map[string]any:
		maps.DeleteFunc(value, func(name string, _ any) bool { return strings.HasPrefix(name, "$") })
		for _, field := range value {
			dropDirectives(field)
		}
	case []any:
		for _, element := range value {
			dropDirectives(element)
		}
	}
}
