// Package v1 holds the Runtime resource: a cluster that Gardener is to make and keep.
//
// +kubebuilder:object:generate=true
// +groupName=infrastructuremanager.kyma-project.io
package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is Kyma's, so that Runtimes written for Kyma apply unchanged.
var GroupVersion = schema.GroupVersion{Group: "infrastructuremanager.kyma-project.io", Version: "v1"}

// AddToScheme registers the Runtime resource.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &Runtime{}, &RuntimeList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
