package gitlab

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/config"
	standin "github.com/podrunner/gitlab-runner/test/gitlab"
)

func write(t *testing.T, dir, name string, parts ...[]byte) string {
	t.Helper()
	path := filepath.Join(dir, name)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, bytes.Join(parts, nil), 0o600))
	return path
}

func TestCertificatesReachGitLabAndThePod(t *testing.T) {
	server := standin.Start(t, standin.Options{ClientCerts: true})
	named, byHost := t.TempDir(), t.TempDir()
	fromWindows := append([]byte("\ufeff"), bytes.ReplaceAll(server.CA, []byte("\n"), []byte("\r\n"))...)
	write(t, byHost, "certs/127.0.0.1.crt", fromWindows)
	write(t, byHost, "certs/127.0.0.1.auth.crt", server.ClientCert)
	write(t, byHost, "certs/127.0.0.1.auth.key", server.ClientKey)
	both := write(t, named, "client.pem", server.ClientKey, server.ClientCert)

	for name, client := range map[string]*Client{
		"named": newClient(t, config.Runner{
			URL: server.URL, TLSCAFile: write(t, named, "ca.pem", server.CA, server.ClientKey), TLSCertFile: both, TLSKeyFile: both,
		}, Options{}),
		"by host": newClient(t, config.Runner{URL: server.URL}, Options{ConfigDir: byHost}),
	} {
		t.Run(name, func(t *testing.T) {
			server.Queue(standin.JobSpec{})
			poll, err := client.RequestJob(t.Context(), JobRequest{Token: standin.RunnerToken})
			require.NoError(t, err)
			forPod := poll.Job.Server
			assert.Equal(t, server.URL, forPod.URL)
			assert.NotContains(t, forPod.CA+forPod.Cert, "PRIVATE KEY")

			roots := x509.NewCertPool()
			require.True(t, roots.AppendCertsFromPEM([]byte(forPod.CA)))
			pair, err := tls.X509KeyPair([]byte(forPod.Cert), []byte(forPod.Key))
			require.NoError(t, err)
			conn, err := tls.Dial("tcp", server.URL[len("https://"):], &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{pair}})
			require.NoError(t, err)
			require.NoError(t, conn.Close())
		})
	}
}

func TestChainHoldsASystemRoot(t *testing.T) {
	root := &x509.Certificate{Raw: []byte("root")}
	chain := certificates{}.chainWith(&tls.ConnectionState{VerifiedChains: [][]*x509.Certificate{{root}, {root}}})
	assert.Equal(t, "-----BEGIN CERTIFICATE-----\ncm9vdA==\n-----END CERTIFICATE-----\n", chain)
}

func TestBadCertificatesNameTheSetting(t *testing.T) {
	server := standin.Start(t, standin.Options{TLS: true})
	dir := t.TempDir()
	ca, key := write(t, dir, "ca", server.CA), write(t, dir, "key", server.ClientKey)
	huge := filepath.Join(t.TempDir(), "huge")
	require.NoError(t, os.WriteFile(huge, make([]byte, maxPEMSize+1), 0o600))
	for want, runner := range map[string]config.Runner{
		"tls-ca-file: open":                    {TLSCAFile: filepath.Join(dir, "absent")},
		"is larger than 4 MiB":                 {TLSCAFile: huge},
		"holds no certificate in PEM form":     {TLSCAFile: key},
		"needs both tls-cert-file and":         {TLSKeyFile: key},
		"tls-cert-file and tls-key-file: tls:": {TLSCertFile: ca, TLSKeyFile: key},
	} {
		runner.URL = server.URL
		_, err := New(&runner, Options{})
		assert.ErrorContains(t, err, want)
	}

	_, err := newClient(t, config.Runner{URL: server.URL}, Options{}).Verify(t.Context(), standin.RunnerToken)
	assert.ErrorContains(t, err, "name GitLab's CA in tls-ca-file")
}

func TestRenewedCertificatesArePickedUp(t *testing.T) {
	server, other := standin.Start(t, standin.Options{TLS: true}), standin.Start(t, standin.Options{TLS: true})
	dir := t.TempDir()
	client := newClient(t, config.Runner{URL: server.URL, TLSCAFile: write(t, dir, "ca", other.CA)}, Options{})
	verifyWith := func(ca []byte) error {
		write(t, dir, "ca", ca)
		client.connections.checked = time.Time{}
		_, err := client.Verify(t.Context(), standin.RunnerToken)
		return err
	}
	require.Error(t, verifyWith(other.CA))
	require.NoError(t, verifyWith(server.CA))
	require.NoError(t, verifyWith(nil), "a file caught half written leaves the old CA in use")
}

func TestConnectionMaxAge(t *testing.T) {
	for age, want := range map[time.Duration]int32{0: 1, time.Minute: 3} {
		synctest.Test(t, func(t *testing.T) {
			server := standin.Start(t, standin.Options{InMemory: true})
			var dials atomic.Int32
			client := newClient(t, config.Runner{URL: server.URL}, Options{
				MaxConnectionAge: age,
				Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
					dials.Add(1)
					return server.Dial(ctx, network, address)
				},
			})
			for range 15 {
				_, err := client.Verify(t.Context(), standin.RunnerToken)
				require.NoError(t, err)
				time.Sleep(10 * time.Second)
			}
			assert.Equal(t, want, dials.Load())
		})
	}
}
