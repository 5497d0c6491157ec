package replicas

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// HeartbeatLabel is on each heartbeat, and has the identity of its runner.
const HeartbeatLabel = runnerLabel

// Namespaces are those in which a heartbeat's holder has objects.
func Namespaces(heartbeat metav1.ObjectMeta) []string {
	return strings.Fields(heartbeat.Annotations[namespacesAnnotation])
}
