//go:build linux

// Package controlplane runs a real etcd and API server, and on request the scheduler and the
// controller manager. Alone it is the fixture for tests that need no kubelet; package
// cluster adds a node to it.
package controlplane

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/podrunner/gitlab-runner/test/internal/daemon"
	"github.com/podrunner/gitlab-runner/test/programs"
)

// ServiceIP is the address of the "kubernetes" Service, at which pods look for the API server.
const ServiceIP = "10.96.0.1"

// Options shape a control plane. The zero value gives etcd and an API server on loopback.
type Options struct {
	// Controllers adds the controller manager: garbage collection, quota, namespace deletion.
	Controllers bool
	Scheduler   bool
	// Flags are added to the API server's.
	Flags []string
	// NodeIP makes the API server serve pods too, and all parts outlive this process.
	NodeIP string
}

// Programs are those that a control plane with these options runs.
func (o Options) Programs() []programs.Program {
	needed := []programs.Program{programs.Etcd, programs.APIServer}
	if o.Controllers {
		needed = append(needed, programs.ControllerManager)
	}
	if o.Scheduler {
		needed = append(needed, programs.Scheduler)
	}
	return needed
}

// A Plane is a running control plane.
type Plane struct {
	// Config, Client and the file Kubeconfig have every right, and no rate limit.
	Config     *rest.Config
	Client     *kubernetes.Clientset
	Kubeconfig string
	// CAFile holds the certificate that the API server is trusted by.
	CAFile string

	dir      string
	settings settings
}

// settings are saved, so that another process can restart a part.
type settings struct {
	Options
	APIPort, EtcdPort, EtcdPeerPort int
}

// Create starts a control plane that keeps its state in dir, and waits until it serves.
func Create(ctx context.Context, dir string, options Options) (*Plane, error) {
	if os.Getenv(IsolatedVariable) == "" {
		return nil, errors.New("a control plane runs only in a network of its own: call controlplane.Isolate first in TestMain")
	}
	if err := configure(dir, options); err != nil {
		return nil, err
	}
	p, err := Open(dir)
	if err != nil {
		return nil, err
	}
	for _, program := range options.Programs() {
		if err := p.Start(ctx, program); err != nil {
			return nil, errors.Join(err, p.Close())
		}
	}
	return p, nil
}

// Open returns the control plane that was created in dir.
func Open(dir string) (*Plane, error) {
	p := &Plane{dir: dir, Kubeconfig: filepath.Join(dir, adminFile), CAFile: filepath.Join(dir, certFile)}
	saved, err := os.ReadFile(filepath.Join(dir, settingsFile))
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(saved, &p.settings); err != nil {
		return nil, err
	}
	if p.Config, err = clientcmd.BuildConfigFromFlags("", p.Kubeconfig); err != nil {
		return nil, err
	}
	p.Config.QPS = -1
	p.Client, err = kubernetes.NewForConfig(p.Config)
	return p, err
}

// Start starts a part, such as programs.APIServer, unless it is running.
func (p *Plane) Start(ctx context.Context, part programs.Program) error {
	d := p.daemon(part)
	if !d.Running() {
		path, err := part.Find()
		if err != nil {
			return err
		}
		if err := d.Start(path, p.flags()[d.Name]...); err != nil {
			return err
		}
	}
	if d.Name != programs.APIServer.String() {
		return nil
	}
	return d.Await(ctx, func(ctx context.Context) error {
		return p.Client.RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
	})
}

// Stop kills a part, as a crash would.
func (p *Plane) Stop(part programs.Program) error { return p.daemon(part).Stop() }

// Running reports whether every part is.
func (p *Plane) Running() bool {
	return !slices.ContainsFunc(p.settings.Programs(), func(part programs.Program) bool { return !p.daemon(part).Running() })
}

// Close stops every part.
func (p *Plane) Close() (err error) {
	for _, part := range slices.Backward(p.settings.Programs()) {
		err = errors.Join(err, p.Stop(part))
	}
	return err
}

func (p *Plane) daemon(part programs.Program) daemon.Daemon {
	return daemon.Daemon{Name: part.String(), Dir: p.dir, Detached: p.settings.NodeIP != ""}
}

func (p *Plane) flags() map[string][]string {
	etcd := fmt.Sprintf("http://127.0.0.1:%d", p.settings.EtcdPort)
	peer := fmt.Sprintf("http://127.0.0.1:%d", p.settings.EtcdPeerPort)
	address := []string{"--advertise-address=" + p.settings.NodeIP}
	if p.settings.NodeIP == "" {
		// Loopback may not be advertised, and nobody reads the address.
		address = []string{"--bind-address=127.0.0.1", "--advertise-address=" + ServiceIP, "--endpoint-reconciler-type=none"}
	}
	client := []string{"--kubeconfig=" + adminFile, "--leader-elect=false", "--secure-port=0", "--kube-api-qps=200", "--kube-api-burst=400"}
	return map[string][]string{
		programs.Etcd.String(): {
			"--data-dir=etcd", "--unsafe-no-fsync", "--listen-client-urls=" + etcd, "--advertise-client-urls=" + etcd,
			"--listen-peer-urls=" + peer, "--initial-advertise-peer-urls=" + peer, "--initial-cluster=default=" + peer,
		},
		programs.APIServer.String(): slices.Concat(address, []string{
			"--etcd-servers=" + etcd, "--secure-port=" + strconv.Itoa(p.settings.APIPort),
			"--tls-cert-file=" + certFile, "--tls-private-key-file=" + keyFile,
			"--token-auth-file=" + tokensFile, "--authorization-mode=RBAC", "--allow-privileged",
			"--service-account-key-file=" + signingKeyFile, "--service-account-signing-key-file=" + signingKeyFile,
			"--service-account-issuer=https://kubernetes.default.svc", "--service-cluster-ip-range=" + ServiceIP + "/20",
			"--kubelet-preferred-address-types=InternalIP",
			"--audit-policy-file=" + auditPolicyFile, "--audit-log-path=" + auditLogFile, "--audit-log-maxsize=10000",
		}, p.settings.Flags),
		programs.ControllerManager.String(): slices.Concat(client, []string{
			"--service-account-private-key-file=" + signingKeyFile, "--root-ca-file=" + certFile,
		}),
		programs.Scheduler.String(): client,
	}
}
