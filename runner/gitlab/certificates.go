package gitlab

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/textfile"
)

// certificateFiles are paths, and empty where there is none.
type certificateFiles struct{ ca, cert, key string }

// maxPEMSize is some twenty times a bundle of all public CAs.
const maxPEMSize = 4 << 20

// certificates are PEM.
type certificates struct{ ca, cert, key string }

func findCertificates(runner *config.Runner, configDir, host string) certificateFiles {
	byHost := func(suffix string) string {
		path := filepath.Join(configDir, "certs", host+suffix)
		if _, err := os.Stat(path); err != nil || configDir == "" {
			return ""
		}
		return path
	}
	files := certificateFiles{runner.TLSCAFile, runner.TLSCertFile, runner.TLSKeyFile}
	if files.ca == "" {
		files.ca = byHost(".crt")
	}
	if files.cert == "" && files.key == "" {
		files.cert, files.key = byHost(".auth.crt"), byHost(".auth.key")
	}
	return files
}

func (f certificateFiles) read() (c certificates, err error) {
	if (f.cert == "") != (f.key == "") {
		return c, errors.New("a client certificate needs both tls-cert-file and tls-key-file")
	}
	if c.ca, err = readPEM("tls-ca-file", f.ca, "CERTIFICATE"); err != nil {
		return c, err
	}
	if c.cert, err = readPEM("tls-cert-file", f.cert, "CERTIFICATE"); err != nil {
		return c, err
	}
	c.key, err = readPEM("tls-key-file", f.key, "PRIVATE KEY")
	return c, err
}

// readPEM keeps only the blocks of one kind: jobs get the CA, and must not get a key that shares its file.
func readPEM(setting, path, kind string) (string, error) {
	if path == "" {
		return "", nil
	}
	if info, err := os.Stat(path); err == nil && info.Size() > maxPEMSize {
		return "", fmt.Errorf("%s: %s is larger than %d MiB: check that it is the right file", setting, path, maxPEMSize>>20)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("%s: %w", setting, err)
	}
	var blocks strings.Builder
	for block, rest := pem.Decode(textfile.Decode(data)); block != nil; block, rest = pem.Decode(rest) {
		if strings.HasSuffix(block.Type, kind) {
			blocks.Write(pem.EncodeToMemory(block))
		}
	}
	if blocks.Len() == 0 {
		return "", fmt.Errorf("%s: %s holds no %s in PEM form", setting, path, strings.ToLower(kind))
	}
	return blocks.String(), nil
}

func (c certificates) tlsConfig() (*tls.Config, error) {
	settings := &tls.Config{}
	if c.ca != "" {
		roots, err := x509.SystemCertPool()
		if err != nil {
			roots = x509.NewCertPool()
		}
		if !roots.AppendCertsFromPEM([]byte(c.ca)) {
			return nil, errors.New("tls-ca-file: none of its certificates can be parsed")
		}
		settings.RootCAs = roots
	}
	if c.cert != "" {
		pair, err := tls.X509KeyPair([]byte(c.cert), []byte(c.key))
		if err != nil {
			return nil, fmt.Errorf("tls-cert-file and tls-key-file: %w", err)
		}
		settings.Certificates = []tls.Certificate{pair}
	}
	return settings, nil
}

// chainWith returns all that a pod needs in order to trust GitLab as this
// connection did. The pod's image may have no roots of its own.
func (c certificates) chainWith(connection *tls.ConnectionState) string {
	if connection == nil {
		return c.ca
	}
	var chain string
	for _, verified := range connection.VerifiedChains {
		for _, certificate := range verified {
			block := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw}))
			if !strings.Contains(chain, block) && !strings.Contains(c.ca, block) {
				chain += block
			}
		}
	}
	return chain + c.ca
}
