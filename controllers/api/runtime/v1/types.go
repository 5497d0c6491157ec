package v1

import (
	gardener "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Runtime describes a cluster, which is made and kept as a Gardener Shoot.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="State",type=string,JSONPath=`.status.state`
// +kubebuilder:printcolumn:name="Shoot",type=string,JSONPath=`.spec.shoot.name`
// +kubebuilder:printcolumn:name="Provider",type=string,JSONPath=`.spec.shoot.provider.type`
// +kubebuilder:printcolumn:name="Region",type=string,JSONPath=`.spec.shoot.region`
// +kubebuilder:printcolumn:name="Dirty",type=string,JSONPath=`.metadata.labels.kyma-project\.io/shoot-dirty`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[-1:].message`
type Runtime struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec RuntimeSpec `json:"spec"`
	// +optional
	Status RuntimeStatus `json:"status,omitzero"`
}

// RuntimeList is a list of Runtimes.
//
// +kubebuilder:object:root=true
type RuntimeList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Runtime `json:"items"`
}

// RuntimeSpec is the cluster as its owner wants it. Kyma's further fields, such as
// security, are stored and ignored.
//
// +kubebuilder:pruning:PreserveUnknownFields
type RuntimeSpec struct {
	Shoot Shoot `json:"shoot"`
}

// Shoot is the part of a Gardener Shoot that a Runtime decides.
//
// +kubebuilder:pruning:PreserveUnknownFields
type Shoot struct {
	// Name names the Shoot. With the Gardener project's name it has at most 21 characters.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="is immutable; create another Runtime"
	Name string `json:"name"`

	// Purpose tells Gardener what the cluster is for.
	// +kubebuilder:validation:Enum=evaluation;testing;development;production;infrastructure
	Purpose gardener.ShootPurpose `json:"purpose"`

	// Region is the provider's region.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="is immutable; create another Runtime"
	Region string `json:"region"`

	// SecretBindingName names the provider's credentials. Gardener refuses it from Kubernetes 1.34 on.
	// +kubebuilder:validation:MaxLength=253
	SecretBindingName string `json:"secretBindingName,omitempty"`

	// CredentialsBindingName names the provider's credentials. Set this or secretBindingName.
	// +kubebuilder:validation:MaxLength=253
	CredentialsBindingName string `json:"credentialsBindingName,omitempty"`

	// +optional
	Kubernetes Kubernetes `json:"kubernetes,omitzero"`

	Networking Networking `json:"networking"`

	// ControlPlane is copied to the Shoot.
	ControlPlane *gardener.ControlPlane `json:"controlPlane,omitempty"`

	Provider Provider `json:"provider"`
}

// Kubernetes chooses the cluster's version.
//
// +kubebuilder:pruning:PreserveUnknownFields
type Kubernetes struct {
	// Version defaults to the controller's setting at creation. A Shoot is never downgraded.
	// +kubebuilder:validation:MaxLength=63
	Version string `json:"version,omitempty"`
}

// Networking holds the cluster's network plugin and address ranges.
type Networking struct {
	// Type is the network plugin, such as cilium. A new Shoot gets calico without it.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="is immutable; create another Runtime"
	Type string `json:"type,omitempty"`

	// Nodes is the workers' CIDR, from which the zones' subnets are cut.
	// +kubebuilder:validation:MaxLength=63
	Nodes string `json:"nodes"`

	// Pods is the pods' CIDR.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="is immutable; create another Runtime"
	Pods string `json:"pods"`

	// Services is the services' CIDR.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="is immutable; create another Runtime"
	Services string `json:"services"`
}

// Provider holds the cloud and the node pools.
type Provider struct {
	// Type is the cloud.
	// +kubebuilder:validation:Enum=aws;azure;gcp;openstack
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="is immutable; create another Runtime"
	Type string `json:"type"`

	// Workers has exactly one entry, the main worker.
	// +kubebuilder:validation:MaxItems=100
	Workers []gardener.Worker `json:"workers,omitempty"`

	// AdditionalWorkers are further node pools, such as those for CI jobs.
	// +kubebuilder:validation:MaxItems=100
	AdditionalWorkers []gardener.Worker `json:"additionalWorkers,omitempty"`

	// InfrastructureConfig is sent unchanged. Without it, one is generated at creation and then kept.
	InfrastructureConfig *runtime.RawExtension `json:"infrastructureConfig,omitempty"`

	// ControlPlaneConfig is sent unchanged. Without it, one is generated at creation and then kept.
	ControlPlaneConfig *runtime.RawExtension `json:"controlPlaneConfig,omitempty"`
}

// State sums up a Runtime's conditions.
//
// +kubebuilder:validation:Enum=Pending;Ready;Terminating;Failed
type State string

// The states of a Runtime.
const (
	StatePending     State = "Pending"
	StateReady       State = "Ready"
	StateTerminating State = "Terminating"
	StateFailed      State = "Failed"
)

// RuntimeStatus is what the controller last saw.
type RuntimeStatus struct {
	State State `json:"state,omitempty"`

	// Conditions are Provisioned, Deprovisioned once deletion has begun, and GardenerCallFailed while a call fails.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// ProvisioningCompleted turns true at the first Ready, and stays.
	ProvisioningCompleted bool `json:"provisioningCompleted,omitempty"`

	// Recovering is true from a client's request to retry a timed-out operation until Gardener has the request.
	Recovering bool `json:"recovering,omitempty"`
}
