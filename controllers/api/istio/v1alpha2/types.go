package v1alpha2

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Istio says what resources the mesh's proxies should have, and reports whether they are up to date.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=istios
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="State",type=string,JSONPath=`.status.state`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="ProxySidecarRestartSucceeded")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Description",type=string,priority=1,JSONPath=`.status.description`
type Istio struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Spec IstioSpec `json:"spec,omitzero"`
	// +optional
	Status IstioStatus `json:"status,omitzero"`
}

// IstioList is a list of Istio resources.
//
// +kubebuilder:object:root=true
type IstioList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Istio `json:"items"`
}

// IstioSpec configures the mesh. Fields meant for whatever installs Istio are stored and not read.
//
// +kubebuilder:pruning:PreserveUnknownFields
type IstioSpec struct {
	// +optional
	Components Components `json:"components,omitzero"`
}

// Components are the parts of the mesh.
//
// +kubebuilder:pruning:PreserveUnknownFields
type Components struct {
	// +optional
	Proxy Proxy `json:"proxy,omitzero"`
}

// Proxy configures the sidecars.
type Proxy struct {
	// +optional
	K8s ProxyK8s `json:"k8s,omitzero"`
}

// ProxyK8s configures the sidecar's container.
type ProxyK8s struct {
	// +optional
	Resources Resources `json:"resources,omitzero"`
}

// Resources are laid over the controller's defaults, value by value.
type Resources struct {
	// +optional
	Requests Amounts `json:"requests,omitzero"`
	// +optional
	Limits Amounts `json:"limits,omitzero"`
}

// Amounts are the requests or the limits of a container.
type Amounts struct {
	CPU    *resource.Quantity `json:"cpu,omitempty"`
	Memory *resource.Quantity `json:"memory,omitempty"`
}

// State sums up the last pass over the cluster's pods.
//
// +kubebuilder:validation:Enum=Ready;Processing;Warning;Error;Deleting
type State string

// The states that the sidecar controller sets.
const (
	StateReady      State = "Ready"
	StateProcessing State = "Processing"
	StateWarning    State = "Warning"
	StateError      State = "Error"
)

// IstioStatus is what the controller last saw.
type IstioStatus struct {
	State State `json:"state,omitempty"`

	// Description gives the cause of any state but Ready, and says who must act.
	Description string `json:"description,omitempty"`

	// Conditions are Ready and ProxySidecarRestartSucceeded.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}
