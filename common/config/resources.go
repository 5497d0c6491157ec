package config

// Resources are the requests and limits of a container or of the pod, as
// Kubernetes quantities. The pod's have no EphemeralStorage.
type Resources struct {
	CPU              Resource `toml:"cpu_,inline" doc:"CPU"`
	Memory           Resource `toml:"memory_,inline" doc:"memory"`
	EphemeralStorage Resource `toml:"ephemeral_storage_,inline" doc:"ephemeral storage"`
}

// Resource is the request and the limit for one resource, each with the gate
// on a job's own value. In a doc tag, {1} is the container and {2} the resource.
type Resource struct {
	Request                    string `toml:"request" check:"quantity" doc:"The {2} request of {1}."`
	RequestOverwriteMaxAllowed string `toml:"request_overwrite_max_allowed" check:"quantity" doc:"Lets a job set the {2} request of {1}, up to this."`
	Limit                      string `toml:"limit" check:"quantity" doc:"The {2} limit of {1}."`
	LimitOverwriteMaxAllowed   string `toml:"limit_overwrite_max_allowed" check:"quantity" doc:"Lets a job set the {2} limit of {1}, up to this."`
}
