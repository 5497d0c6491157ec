//go:build linux

// Package cluster is a real Kubernetes cluster, in a network namespace with no way out.
// The command test/cmd/cluster brings it up, and runs tests inside that namespace.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrunner/gitlab-runner/test/controlplane"
	"github.com/podrunner/gitlab-runner/test/images"
	"github.com/podrunner/gitlab-runner/test/internal/daemon"
	"github.com/podrunner/gitlab-runner/test/programs"
)

const (
	// NodeIP is where pods reach the servers that a test starts.
	NodeIP = "10.88.0.1"
	// NodeName is the name of the node that this host is.
	NodeName = "test-1"
	// GVisor is the RuntimeClass of pods that run under gVisor, on that node.
	GVisor = "gvisor"
)

var planeOptions = controlplane.Options{Controllers: true, Scheduler: true, NodeIP: NodeIP}

// Programs are those that the cluster runs, or makes its images of.
func Programs() []programs.Program {
	return slices.Concat(planeOptions.Programs(), images.Programs, []programs.Program{
		programs.Kubelet, programs.Kubectl, programs.Containerd, programs.Runc, programs.Runsc, programs.CNI, programs.IP, programs.Nsenter,
	})
}

// Dir holds the cluster's state, and a log for each of its parts.
func Dir() string { return filepath.Join(programs.Home(), "cluster") }

// A Cluster is the running cluster, seen from inside its network.
type Cluster struct{ *controlplane.Plane }

// Open returns the cluster in whose network this process runs.
func Open() (*Cluster, error) {
	if !inside() {
		return nil, errors.New("this needs the test cluster: run it as `go run ./test/cmd/cluster run -- COMMAND`")
	}
	plane, err := controlplane.Open(Dir())
	return &Cluster{plane}, err
}

// IsUp reports whether every part of the cluster runs.
func IsUp() bool {
	plane, err := controlplane.Open(Dir())
	_, notBooted := os.Stat(inDir(bootedFile))
	return err == nil && notBooted == nil && plane.Running() && registry().Running() && containerd().Running() && kubelet().Running()
}

// Boot starts the cluster's parts, from inside the network that Prepare made.
// The command serveRegistry must serve images.NewRegistry on images.Port, at every address.
func Boot(ctx context.Context, serveRegistry []string) error {
	if !inside() {
		return errors.New("the cluster starts only inside its own network")
	}
	if err := errors.Join(registry().Start(serveRegistry[0], serveRegistry[1:]...), configureNode("/", NodeIP)); err != nil {
		return err
	}
	if err := start(containerd(), programs.Containerd, "--config="+containerdFile); err != nil {
		return err
	}
	plane, err := controlplane.Create(ctx, Dir(), planeOptions)
	if err != nil {
		return err
	}
	if err := registry().Await(ctx, images.PublishStock); err != nil {
		return err
	}
	gVisor := &nodev1.RuntimeClass{ObjectMeta: metav1.ObjectMeta{Name: GVisor}, Handler: "runsc"}
	if _, err := plane.Client.NodeV1().RuntimeClasses().Create(ctx, gVisor, metav1.CreateOptions{}); err != nil {
		return err
	}
	c := &Cluster{plane}
	if err := c.StartKubelet(ctx); err != nil {
		return err
	}
	return os.WriteFile(inDir(bootedFile), nil, 0o600)
}

// StopAPIServer kills the API server, as a crash would.
func (c *Cluster) StopAPIServer() error { return c.Stop(programs.APIServer) }

// StartAPIServer starts the API server unless it runs, and waits until it serves.
func (c *Cluster) StartAPIServer(ctx context.Context) error { return c.Start(ctx, programs.APIServer) }

// StopKubelet kills the kubelet. Its containers go on, and streams to them break.
func (c *Cluster) StopKubelet() error { return kubelet().Stop() }

// StartKubelet starts the kubelet unless it runs, and waits until the node takes pods.
func (c *Cluster) StartKubelet(ctx context.Context) error {
	if !kubelet().Running() {
		err := start(kubelet(), programs.Kubelet, "--config="+kubeletFile, "--kubeconfig="+c.Kubeconfig,
			"--root-dir="+inDir("kubelet"), "--cert-dir="+inDir("kubelet-pki"), "--node-ip="+NodeIP, "--hostname-override="+NodeName)
		if err != nil {
			return err
		}
	}
	return kubelet().Await(ctx, func(ctx context.Context) error { return c.takesPods(ctx, NodeName, 0) })
}

// takesPods needs the number of the node's own taints, since one that is not ready has more.
func (c *Cluster) takesPods(ctx context.Context, name string, taints int) error {
	node, err := c.Client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	ready := func(condition corev1.NodeCondition) bool {
		return condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue
	}
	if !slices.ContainsFunc(node.Status.Conditions, ready) || len(node.Spec.Taints) > taints {
		return fmt.Errorf("the node has the conditions %v and the taints %v", node.Status.Conditions, node.Spec.Taints)
	}
	// After a restart, the Node may still hold what the last kubelet said.
	return c.Client.CoreV1().RESTClient().Get().Resource("nodes").Name(name).SubResource("proxy").Suffix("healthz").Do(ctx).Error()
}

func registry() daemon.Daemon   { return part("registry") }
func containerd() daemon.Daemon { return part("containerd") }
func kubelet() daemon.Daemon    { return part("kubelet") }

func part(name string) daemon.Daemon { return daemon.Daemon{Name: name, Dir: Dir(), Detached: true} }

func start(d daemon.Daemon, program programs.Program, args ...string) error {
	path, err := program.Find()
	if err != nil {
		return err
	}
	return d.Start(path, args...)
}

func inDir(name string) string { return filepath.Join(Dir(), name) }
