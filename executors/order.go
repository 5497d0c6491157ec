package executors

import "time"

// Order is what `gitlab-runner drain` asks of all replicas of a runner.
type Order string

// The orders. Their text is stored in the cluster, where other releases read it.
const (
	TakeJobs Order = ""
	// Drain lasts until it is withdrawn. The replicas go on following jobs, and taking them over.
	Drain Order = "drain"
	// Stop lasts until a replica's process ends. It keeps nothing in the cluster after its last job.
	Stop Order = "stop"
)

// OrderInterval is the time between a replica's looks at its order.
const OrderInterval = 3 * time.Second
