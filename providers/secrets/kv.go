package secrets

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"path"
	"strings"
)

const versionedEngine = "kv-v2"

// kvField locates a value in a key-value engine of Vault or OpenBao.
type kvField struct {
	Engine struct {
		Name string `json:"name"`
		Path string `json:"path"`
	} `json:"engine"`
	Path  string `json:"path"`
	Field string `json:"field"`
}

func (f kvField) checkEngine() error {
	if name := f.Engine.Name; name != versionedEngine && name != "kv-v1" && name != "generic" {
		return fmt.Errorf("the Vault engine %.100q is not supported; use kv-v2, kv-v1 or generic", name)
	}
	return nil
}

func isWebAddress(address string) bool {
	u, err := url.Parse(address)
	return err == nil && u.Host != "" && (u.Scheme == "http" || u.Scheme == "https")
}

// vaultExchange is a call to a path below the server's /v1.
func (s *session) vaultExchange(server, apiPath string, header map[string]string, cure string) (_ exchange, err error) {
	if s.vault == nil {
		s.vault, err = newVaultClient()
	}
	header["X-Vault-Request"] = "true"
	address := strings.TrimRight(server, "/") + (&url.URL{Path: path.Join("/v1", apiPath)}).EscapedPath()
	return exchange{client: s.vault, url: address, header: header, cure: cure}, err
}

// readField gives the field's JSON.
func (f kvField) readField(ctx context.Context, s *session, store, server string, header map[string]string, cure string) (json.RawMessage, error) {
	apiPath := path.Join(f.Engine.Path, f.Path)
	if f.Engine.Name == versionedEngine {
		apiPath = path.Join(f.Engine.Path, "data", f.Path)
	}
	e, err := s.vaultExchange(server, apiPath, header, cure)
	if err != nil {
		return nil, err
	}
	answer, err := call[struct{ Data map[string]json.RawMessage }](ctx, s, e)
	if r, ok := errors.AsType[refusal](err); ok && r.missing {
		return nil, missingf("%s has no value for field %.100q at %.300s (%s); check its path and engine", store, f.Field, apiPath, r.answer)
	} else if err != nil {
		return nil, readError(err, store, apiPath)
	}
	fields := answer.Data
	if f.Engine.Name == versionedEngine {
		fields = nil
		_ = json.Unmarshal(answer.Data["data"], &fields) // With no such object, the field is missing.
	}
	if value := fields[f.Field]; value != nil && string(value) != "null" {
		return value, nil
	}
	return nil, missingf("%s has no value for field %.100q at %.300s; check its path, field and engine", store, f.Field, apiPath)
}

// textOf gives a JSON string's text, and any other JSON as it is.
func textOf(value json.RawMessage) (text string) {
	if json.Unmarshal(value, &text) != nil {
		return string(value)
	}
	return text
}
