package cache

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/plan"
)

// gcs makes V4 signatures itself, because Google's signer comes only with its whole gRPC client.
type gcs struct {
	config.GCS
	identity identity
	account  *cached[googleAccount]
	// maxUploadSize is 0 for none.
	maxUploadSize int64
}

func newGCS(settings config.GCS, maxUploadSize int64, id identity) (*gcs, error) {
	if settings.BucketName == "" {
		return nil, errors.New("[runners.cache.gcs] has no BucketName")
	}
	if settings.CredentialsFile == "" && settings.PrivateKey != "" {
		if _, err := keyAccount(settings.AccessID, settings.PrivateKey); err != nil {
			return nil, fmt.Errorf("[runners.cache.gcs]: %w", err)
		}
	}
	settings.UniverseDomain = cmp.Or(settings.UniverseDomain, "googleapis.com")
	return &gcs{GCS: settings, identity: id, account: newCached[googleAccount](), maxUploadSize: maxUploadSize}, nil
}

func (g *gcs) sign(ctx context.Context, r plan.LinkRequest, life time.Duration) (plan.SignedRequest, error) {
	// A key file on a mounted Secret can be rotated.
	account, err := g.account.get(ctx, 10*time.Minute, g.findAccount)
	if err != nil {
		return plan.SignedRequest{}, fmt.Errorf("getting credentials for Google Cloud Storage: %w", err)
	}
	header := http.Header{}
	if key := headerText(r.Key); key != "" {
		header.Set("X-Goog-Meta-Cachekey", key)
	}
	if r.Method == http.MethodPut && g.maxUploadSize > 0 {
		header.Set("X-Goog-Content-Length-Range", fmt.Sprintf("0,%d", g.maxUploadSize))
	}
	return g.signAs(ctx, account, r, header, time.Now(), life)
}

func (g *gcs) signAs(ctx context.Context, account googleAccount, r plan.LinkRequest, header http.Header, now time.Time, life time.Duration) (plan.SignedRequest, error) {
	const algorithm = "GOOG4-RSA-SHA256"
	host, path := "storage."+g.UniverseDomain, "/"+escapePath(g.BucketName+"/"+r.Object)
	signed := map[string]string{"host": host}
	for name, values := range header {
		signed[strings.ToLower(name)] = strings.Join(strings.Fields(strings.Join(values, ",")), " ")
	}
	names := slices.Sorted(maps.Keys(signed))
	signedNames := strings.Join(names, ";")
	var signedLines strings.Builder
	for _, name := range names {
		signedLines.WriteString(name + ":" + signed[name] + "\n")
	}
	stamp := now.UTC().Format("20060102T150405Z")
	scope := stamp[:8] + "/auto/storage/goog4_request"
	query := url.Values{
		"X-Goog-Algorithm":     {algorithm},
		"X-Goog-Credential":    {account.email + "/" + scope},
		"X-Goog-Date":          {stamp},
		"X-Goog-Expires":       {strconv.Itoa(int(life.Seconds()))},
		"X-Goog-SignedHeaders": {signedNames},
	}.Encode()
	request := sha256.Sum256([]byte(strings.Join([]string{r.Method, path, query, signedLines.String(), signedNames, unsignedPayload}, "\n")))
	signature, err := account.sign(ctx, []byte(strings.Join([]string{algorithm, stamp, scope, hex.EncodeToString(request[:])}, "\n")))
	if err != nil {
		return plan.SignedRequest{}, fmt.Errorf("signing as %s: %w", account.email, err)
	}
	return plan.SignedRequest{URL: "https://" + host + path + "?" + query + "&X-Goog-Signature=" + hex.EncodeToString(signature), Header: header}, nil
}
