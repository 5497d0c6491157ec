//go:build linux

package controlplane

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

const (
	settingsFile    = "settings.json"
	adminFile       = "kubeconfig"
	certFile        = "apiserver.crt"
	keyFile         = "apiserver.key"
	signingKeyFile  = "accounts.key"
	tokensFile      = "tokens.csv"
	auditPolicyFile = "audit.yaml"
	auditLogFile    = "audit.jsonl"
)

// Kubernetes' own parts and the tests act as the administrator, so this records only the programs under test.
const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [ResponseStarted]
rules:
- {level: Metadata, userGroups: ["system:serviceaccounts"]}
`

func configure(dir string, options Options) error {
	s := settings{Options: options}
	if err := freePorts(&s.APIPort, &s.EtcdPort, &s.EtcdPeerPort); err != nil {
		return err
	}
	addresses := []net.IP{net.ParseIP(ServiceIP)}
	if options.NodeIP != "" {
		// With no kube-proxy to translate it, the Service's port must be the real one.
		s.APIPort = 443
		addresses = append(addresses, net.ParseIP(options.NodeIP))
	}
	saved, err := json.Marshal(s)
	if err != nil {
		return err
	}
	chain, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", addresses, []string{"localhost", "kubernetes.default.svc"})
	if err != nil {
		return err
	}
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	token := rand.Text()
	admin, err := kubeconfig(fmt.Sprintf("https://127.0.0.1:%d", s.APIPort), chain, token, "default")
	if err != nil {
		return err
	}
	for name, content := range map[string][]byte{
		settingsFile: saved, adminFile: admin, certFile: chain, keyFile: key, signingKeyFile: signingKey,
		tokensFile: []byte(token + ",admin,admin,system:masters\n"), auditPolicyFile: []byte(auditPolicy),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			return err
		}
	}
	return nil
}

func kubeconfig(server string, authority []byte, token, namespace string) ([]byte, error) {
	const name = "podrunner-test"
	return clientcmd.Write(clientcmdapi.Config{
		CurrentContext: name,
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name, Namespace: namespace}},
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: server, CertificateAuthorityData: authority}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: token}},
	})
}

func freePorts(ports ...*int) error {
	for _, port := range ports {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			return err
		}
		defer listener.Close() // Held until the last is chosen, so that they differ.
		*port = listener.Addr().(*net.TCPAddr).Port
	}
	return nil
}
