package transfer

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/helpers/jobenv"
)

// maxBundle is twenty times the size of a system's bundle.
const maxBundle = 4 << 20

func newTLSConfig(server plan.Server) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if server.Cert != "" {
		pair, err := tls.X509KeyPair([]byte(server.Cert), []byte(server.Key))
		if err != nil {
			return nil, fmt.Errorf("the runner's tls-cert-file and tls-key-file are not a pair: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// authorities adds the runner's, the mounted one and the job's to the system's, and gives nil if there
// are only those. A file that is missing is passed over: a job's variable may be meant for its own image.
func authorities(j jobenv.Job, mounted string) *x509.CertPool {
	fromProject := func(path string) string {
		if filepath.IsAbs(path) {
			return path
		}
		return filepath.Join(j.Plan.ProjectDir, path)
	}
	files := []string{mounted}
	if file := j.Variables.Get("SSL_CERT_FILE"); file != "" {
		files = append(files, fromProject(file))
	}
	for _, dir := range filepath.SplitList(j.Variables.Get("SSL_CERT_DIR")) {
		entries, _ := os.ReadDir(fromProject(dir))
		for _, entry := range entries {
			files = append(files, filepath.Join(fromProject(dir), entry.Name()))
		}
	}
	var pool *x509.CertPool
	add := func(bundle []byte) {
		if len(bundle) == 0 {
			return
		}
		if pool == nil {
			system, _ := x509.SystemCertPool()
			pool = cmp.Or(system, x509.NewCertPool())
		}
		pool.AppendCertsFromPEM(bytes.ReplaceAll(bundle, []byte("\ufeff"), nil))
	}
	add([]byte(j.Plan.Server.CA))
	for _, file := range files {
		add(readBundle(file))
	}
	return pool
}

// readBundle does not trust the path, which may be a pipe's.
func readBundle(path string) []byte {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	bundle, _ := io.ReadAll(io.LimitReader(file, maxBundle))
	return bundle
}
