//go:build linux

package git

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"

	"github.com/podrunner/gitlab-runner/helpers/jobenv"
)

// trust adds the private CAs to those of the image, and offers the client certificate to GitLab alone.
func (s *Sources) trust(config *settings) (err error) {
	write := func(name string, content []byte) string {
		path := filepath.Join(s.Home, name)
		err = errors.Join(err, os.WriteFile(path, content, 0o600))
		return path
	}
	server := s.Plan.Server
	if mounted, _ := os.ReadFile(jobenv.MountedCA); server.CA != "" || len(mounted) > 0 {
		// sslCAInfo replaces the image's bundle, and submodules or LFS objects may live anywhere.
		bundle := write("git-ca.crt", bytes.Join([][]byte{[]byte(server.CA), mounted, imageCAs()}, []byte("\n")))
		config.set("http.sslCAInfo", bundle)
		for _, origin := range gitLabOrigins(s.Plan) {
			config.set("http."+origin+".sslCAInfo", bundle)
		}
	}
	if server.Cert != "" {
		cert, key := write("git-client.crt", []byte(server.Cert)), write("git-client.key", []byte(server.Key))
		for _, origin := range gitLabOrigins(s.Plan) {
			config.set("http."+origin+".sslCert", cert)
			config.set("http."+origin+".sslKey", key)
		}
	}
	return err
}

func imageCAs() []byte {
	for _, path := range []string{
		"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem",
	} {
		if bundle, err := os.ReadFile(path); err == nil {
			return bundle
		}
	}
	return nil
}
