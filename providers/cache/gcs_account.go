package cache

import (
	"bytes"
	"cmp"
	"context"
	"crypto"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"strings"

	"golang.org/x/oauth2"

	"github.com/podrunner/gitlab-runner/common/textfile"
)

// googleAccount is a service account, and a way to sign in its name.
type googleAccount struct {
	email string
	sign  func(ctx context.Context, text []byte) ([]byte, error)
}

// googleFile is what matters here of a credentials file.
type googleFile struct {
	Email        string `json:"client_email"`
	PrivateKey   string `json:"private_key"`
	Impersonates string `json:"service_account_impersonation_url"`
}

func (g *gcs) findAccount(ctx context.Context) (googleAccount, error) {
	switch {
	case g.CredentialsFile != "":
		return g.fileAccount(ctx)
	case g.PrivateKey != "":
		return keyAccount(g.AccessID, g.PrivateKey)
	}
	return g.ownAccount(ctx)
}

func (g *gcs) fileAccount(ctx context.Context) (googleAccount, error) {
	var file googleFile
	data, err := os.ReadFile(g.CredentialsFile)
	if err != nil {
		return googleAccount{}, err
	}
	if json.Unmarshal(textfile.Decode(data), &file) != nil {
		return googleAccount{}, fmt.Errorf("%s is not JSON: use a service account's key file", g.CredentialsFile)
	}
	switch {
	case file.PrivateKey != "":
		return keyAccount(file.Email, file.PrivateKey)
	case g.CredentialsFile == os.Getenv("GOOGLE_APPLICATION_CREDENTIALS"):
		return g.ownAccount(ctx)
	}
	return googleAccount{}, fmt.Errorf("%s holds no private key: for workload identity federation, name it in GOOGLE_APPLICATION_CREDENTIALS instead", g.CredentialsFile)
}

func keyAccount(email, keyPEM string) (googleAccount, error) {
	if email == "" {
		return googleAccount{}, errors.New("the private key needs an AccessID: the address of its service account")
	}
	// A key that is pasted from its JSON file into a TOML literal string keeps the escapes.
	block, _ := pem.Decode([]byte(strings.TrimSpace(strings.ReplaceAll(keyPEM, `\n`, "\n"))))
	if block == nil {
		return googleAccount{}, errors.New("the private key is not PEM: copy private_key from the service account's key file")
	}
	key, err := x509.ParsePKCS1PrivateKey(block.Bytes)
	if err != nil {
		parsed, _ := x509.ParsePKCS8PrivateKey(block.Bytes)
		if key, _ = parsed.(*rsa.PrivateKey); key == nil {
			return googleAccount{}, errors.New("the private key is not an RSA key: copy private_key from the service account's key file")
		}
	}
	return googleAccount{email, func(_ context.Context, text []byte) ([]byte, error) {
		sum := sha256.Sum256(text)
		return rsa.SignPKCS1v15(nil, key, crypto.SHA256, sum[:])
	}}, nil
}

// ownAccount signs as the runner's own identity, which has Google do it unless it comes with a key.
func (g *gcs) ownAccount(ctx context.Context) (googleAccount, error) {
	// The token source keeps its context, and outlives this request.
	credentials, err := g.identity.google(context.WithValue(context.WithoutCancel(ctx), oauth2.HTTPClient, g.identity.client))
	if err != nil {
		return googleAccount{}, err
	}
	var file googleFile
	_ = json.Unmarshal(credentials.JSON, &file) // There is none under workload identity.
	if file.PrivateKey != "" {
		return keyAccount(file.Email, file.PrivateKey)
	}
	_, impersonated := path.Split(strings.TrimSuffix(file.Impersonates, ":generateAccessToken"))
	email := cmp.Or(g.AccessID, impersonated)
	if email == "" {
		if email, err = g.identity.googleAccount(ctx); err != nil {
			return googleAccount{}, fmt.Errorf("finding the runner's service account (set AccessID to skip this): %w", err)
		}
	}
	return googleAccount{email, func(ctx context.Context, text []byte) ([]byte, error) {
		return g.signBlob(ctx, credentials.TokenSource, email, text)
	}}, nil
}

func (g *gcs) signBlob(ctx context.Context, tokens oauth2.TokenSource, email string, text []byte) ([]byte, error) {
	token, err := awaitToken(ctx, tokens)
	if err != nil {
		return nil, err
	}
	question, err := json.Marshal(map[string][]byte{"payload": text})
	if err != nil {
		return nil, err
	}
	address := fmt.Sprintf("https://iamcredentials.%s/v1/projects/-/serviceAccounts/%s:signBlob", g.UniverseDomain, url.PathEscape(email))
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(question))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	token.SetAuthHeader(request)
	response, err := g.identity.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var answer struct {
		SignedBlob []byte
		Error      struct{ Message string }
	}
	if json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&answer) != nil || len(answer.SignedBlob) == 0 {
		return nil, fmt.Errorf("%s %s (the runner needs the Service Account Token Creator role on that account)", response.Status, answer.Error.Message)
	}
	return answer.SignedBlob, nil
}

// awaitToken bounds the wait for a source, which takes no context. Its own timeouts end the request.
func awaitToken(ctx context.Context, tokens oauth2.TokenSource) (*oauth2.Token, error) {
	var token *oauth2.Token
	done := make(chan error, 1)
	go func() {
		var err error
		token, err = tokens.Token()
		done <- err
	}()
	select {
	case err := <-done:
		return token, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
