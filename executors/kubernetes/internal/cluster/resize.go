package cluster

import (
	"context"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Resize changes the named requests and limits of a running container. Its node follows later, if it can.
func (c *Client) Resize(ctx context.Context, of Container, resources corev1.ResourceRequirements) (*corev1.Pod, error) {
	var patch struct {
		Spec struct {
			Containers []corev1.Container `json:"containers"`
		} `json:"spec"`
	}
	patch.Spec.Containers = []corev1.Container{{Name: of.Name, Resources: resources}}
	body, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	resized, err := c.Pods(of.Namespace).Patch(ctx, of.Pod, types.StrategicMergePatchType, body, metav1.PatchOptions{}, "resize")
	if err != nil {
		return nil, err
	}
	return Slim(resized), nil
}

// CanResize reports whether the API server has pods/resize.
func (c *Client) CanResize(ctx context.Context) (bool, error) {
	var list metav1.APIResourceList
	err := c.RESTClient().Get().AbsPath("/api/v1").Do(ctx).Into(&list)
	return slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == "pods/resize" }), err
}
