//go:build linux

package git

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/podrunner/gitlab-runner/helpers/jobenv"
)

// trustConfig names the bundle for hosts other than GitLab. It is part of the system's config, so a hook's choice wins.
const trustConfig = "git-trust"

// trust says which CAs git gets beside those of the image, the volume and the environment.
type trust struct {
	// hookPending leaves other hosts to the image's own bundle where that will do, since the hook may add to it.
	hookPending bool
	// chosen is the bundle that a hook set for the repository's host.
	chosen string
}

// writeCertificates gives the settings for GitLab, which alone is offered the client certificate.
func (s *Sources) writeCertificates(t trust) (config settings, err error) {
	write := func(name, content string) string {
		err = errors.Join(err, os.WriteFile(s.private(name), []byte(content), 0o600))
		return s.private(name)
	}
	server := s.Plan.Server
	if added := s.addedCAs(); server.CA != "" || added != "" {
		// sslCAInfo replaces the image's bundle, and submodules or LFS objects may live anywhere.
		bundle := write("git-ca.crt", server.CA+"\n"+added+readAll(t.chosen)+imageCAs())
		if added != "" || !t.hookPending {
			write(trustConfig, settings{{"http.sslCAInfo", bundle}}.text())
		}
		for _, origin := range gitLabOrigins(s.Plan) {
			config.set("http."+origin+".sslCAInfo", bundle)
		}
	}
	if server.Cert != "" {
		cert, key := write("git-client.crt", server.Cert), write("git-client.key", server.Key)
		for _, origin := range gitLabOrigins(s.Plan) {
			config.set("http."+origin+".sslCert", cert)
			config.set("http."+origin+".sslKey", key)
		}
	}
	return config, err
}

// chosenCAs asks for the bundle that git would use for the repository without our settings.
func (s *Sources) chosenCAs(ctx context.Context) string {
	repository := s.Plan.Sources.Git.RepoURL
	if !strings.HasPrefix(repository, "https:") {
		return ""
	}
	git := s.command(ctx, "git", "config", "--path", "--get-urlmatch", "http.sslCAInfo", repository)
	git.Env = s.env.with(parametersVariable + "=")
	path, _ := git.Output() // it fails if there is none
	if chosen := strings.TrimSpace(string(path)); chosen != s.private("git-ca.crt") {
		return chosen
	}
	return ""
}

// addedCAs are those of the operator's volume and of OpenSSL's variables, which git does not read by itself.
func (s *Sources) addedCAs() string {
	paths := []string{jobenv.MountedCA, s.env.get("SSL_CERT_FILE")}
	for _, dir := range filepath.SplitList(s.env.get("SSL_CERT_DIR")) {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return readAll(paths...)
}

// readAll joins the files that hold certificates. A variable may name one that only the job's image has.
func readAll(paths ...string) string {
	var bundle strings.Builder
	for _, path := range paths {
		if text, _ := readFile(path); strings.Contains(text, "CERTIFICATE-----") && bundle.Len() < maxFile {
			bundle.WriteString(strings.TrimPrefix(text, "\ufeff") + "\n")
		}
	}
	return bundle.String()
}

var imageBundles = []string{
	"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem",
}

func imageCAs() string {
	for _, path := range imageBundles {
		if bundle := readAll(path); bundle != "" {
			return bundle
		}
	}
	return ""
}
