package secrets

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"strconv"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/textfile"
)

// newVaultClient reads the files anew for each job, since certificates are replaced while the runner runs.
func newVaultClient() (*http.Client, error) {
	settings, err := vaultTLS()
	if err != nil {
		return nil, job.Failf(job.SystemFailure, "the runner's %v", err)
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: settings}
	return &http.Client{Transport: transport, CheckRedirect: followStandby}, nil
}

// followStandby allows the one redirect with which a standby node names the active one.
func followStandby(next *http.Request, via []*http.Request) error {
	if len(via) > 1 || via[0].URL.Scheme == "https" && next.URL.Scheme != "https" {
		return errors.New("refusing a second redirect, or one from https to http")
	}
	return nil
}

// vaultTLS takes the variables of Vault's own client.
func vaultTLS() (settings *tls.Config, err error) {
	settings = &tls.Config{ServerName: os.Getenv("VAULT_TLS_SERVER_NAME")}
	skip := cmp.Or(os.Getenv("VAULT_SKIP_VERIFY"), "false")
	if settings.InsecureSkipVerify, err = strconv.ParseBool(skip); err != nil {
		return nil, fmt.Errorf("VAULT_SKIP_VERIFY is %q, and must be true or false", skip)
	}
	if settings.RootCAs, err = vaultRoots(); err != nil {
		return nil, err
	}
	certFile, keyFile := os.Getenv("VAULT_CLIENT_CERT"), os.Getenv("VAULT_CLIENT_KEY")
	if certFile == "" && keyFile == "" {
		return settings, nil
	}
	cert, certErr := os.ReadFile(certFile)
	key, keyErr := os.ReadFile(keyFile)
	pair, pairErr := tls.X509KeyPair(textfile.Decode(cert), textfile.Decode(key))
	if err := cmp.Or(certErr, keyErr, pairErr); err != nil {
		return nil, fmt.Errorf("VAULT_CLIENT_CERT and VAULT_CLIENT_KEY must name a PEM certificate and its key: %w", err)
	}
	// Vault lists only some of the CAs that it accepts, so the certificate is shown whatever it asks for.
	settings.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	return settings, nil
}

// vaultRoots gives nil for the system's.
func vaultRoots() (*x509.CertPool, error) {
	roots := x509.NewCertPool()
	add := func(pem []byte, err error) bool { return err == nil && roots.AppendCertsFromPEM(textfile.Decode(pem)) }
	switch file, text, folder := os.Getenv("VAULT_CACERT"), os.Getenv("VAULT_CACERT_BYTES"), os.Getenv("VAULT_CAPATH"); {
	case file != "":
		if !add(os.ReadFile(file)) {
			return nil, fmt.Errorf("VAULT_CACERT, %s, is not a readable file of PEM certificates", file)
		}
	case text != "":
		if !add([]byte(text), nil) {
			return nil, errors.New("VAULT_CACERT_BYTES holds no PEM certificate")
		}
	case folder != "":
		// What is no certificate is passed over: a mounted Secret also has links to folders.
		files, found := os.DirFS(folder), false
		_ = fs.WalkDir(files, ".", func(name string, _ fs.DirEntry, _ error) error {
			found = add(fs.ReadFile(files, name)) || found
			return nil
		})
		if !found {
			return nil, fmt.Errorf("VAULT_CAPATH, %s, is not a readable folder with PEM certificates", folder)
		}
	default:
		return nil, nil
	}
	return roots, nil
}
