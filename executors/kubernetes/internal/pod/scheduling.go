package pod

import (
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/config"
)

func (b *builder) nodeSelector() map[string]string {
	selector := map[string]string{}
	maps.Copy(selector, b.config.NodeSelector)
	gate := gate{"KUBERNETES_NODE_SELECTOR_", "node_selector_overwrite_allowed", b.config.NodeSelectorOverwriteAllowed}
	for _, o := range b.overwrittenPairs(gate) {
		selector[o.key] = o.value
	}
	if strings.EqualFold(selector[corev1.LabelOSStable], "windows") || selector[corev1.LabelWindowsBuild] != "" {
		b.failf("Windows nodes are not supported, and the node selector asks for one; send this job to another runner")
	}
	if len(selector) == 0 {
		return nil
	}
	return selector
}

func (b *builder) tolerations() []corev1.Toleration {
	effects := map[string]string{}
	maps.Copy(effects, b.config.NodeTolerations)
	gate := gate{"KUBERNETES_NODE_TOLERATIONS_", "node_tolerations_overwrite_allowed", b.config.NodeTolerationsOverwriteAllowed}
	for _, o := range b.overwrites(gate) {
		taint, effect, _ := strings.Cut(o.text, ":")
		effects[taint] = effect
	}
	return append(tolerationsOf(effects), b.waitForLostNode(effects)...)
}

func tolerationsOf(effects map[string]string) (tolerations []corev1.Toleration) {
	for _, taint := range sortedKeys(effects) {
		key, value, hasValue := strings.Cut(taint, "=")
		toleration := corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffect(effects[taint])}
		if hasValue {
			toleration.Operator, toleration.Value = corev1.TolerationOpEqual, value
		}
		tolerations = append(tolerations, toleration)
	}
	return tolerations
}

// waitForLostNode has Kubernetes give the pod up at node_timeout too. A pod that was not ready shows no other sign of a lost node.
func (b *builder) waitForLostNode(tolerated map[string]string) (tolerations []corev1.Toleration) {
	timeout := b.config.EffectiveNodeTimeout()
	for _, taint := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		if _, set := tolerated[taint]; !set && timeout != config.DefaultNodeTimeout {
			tolerations = append(tolerations, corev1.Toleration{
				Key: taint, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(timeout.Seconds())),
			})
		}
	}
	return tolerations
}
