// Package v1alpha2 holds the part of Kyma's Istio resource that the sidecar controller uses.
//
// +kubebuilder:object:generate=true
// +groupName=operator.kyma-project.io
package v1alpha2

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is Kyma's, so that an existing Istio resource serves unchanged.
var GroupVersion = schema.GroupVersion{Group: "operator.kyma-project.io", Version: "v1alpha2"}

// AddToScheme registers the Istio resource.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &Istio{}, &IstioList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
