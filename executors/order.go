package executors

import (
	"crypto/sha256"
	"encoding/hex"
	"time"
)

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

// ReleaseTag stands for a release in names and labels. A release is one installation of a runner, such as one of Helm's.
// It is empty for replicas that were given no release.
func ReleaseTag(release string) string {
	if release == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(release))
	return hex.EncodeToString(sum[:4])
}

// InRelease is the identity that only one release's replicas go by. With no release, it is that of all.
func InRelease(identity, release string) string { return identity + ReleaseTag(release) }
