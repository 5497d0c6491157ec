package transfer

import (
	"bytes"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/podrunner/gitlab-runner/test/stagetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func newClient(t *testing.T, j *stagetest.Job) *Client {
	client, err := NewClient(j.Job, Limits{})
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func get(address string) Request {
	return Request{Method: http.MethodGet, URL: address, Header: http.Header{TokenHeader: {"secret"}}}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestTheTokenFollowsNoRedirectToAStore(t *testing.T) {
	echo := func(w http.ResponseWriter, r *http.Request) {
		if to := r.URL.Query().Get("to"); to != "" {
			http.Redirect(w, r, to, http.StatusFound)
			return
		}
		_, _ = io.WriteString(w, r.Header.Get(TokenHeader)+r.Referer())
	}
	gitlab, storage := serve(t, echo), serve(t, echo)
	client := newClient(t, stagetest.New(t))
	for to, want := range map[string]string{gitlab: "secret", gitlab + "/bucket/object": "", storage: "", storage + "?to=" + storage: ""} {
		reply, err := client.Send(t.Context(), get(gitlab+"?to="+url.QueryEscape(to)))
		require.NoError(t, err)
		assert.Equal(t, want, string(reply.Body), to)
	}

	_, err := client.Send(t.Context(), Request{Method: http.MethodPut, URL: gitlab + "?to=/"})
	assert.Equal(t, http.StatusFound, Status(err), "an upload must not turn into a download")
}

func TestAStoreOnGitLabsHostIsToldFromGitLab(t *testing.T) {
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/moved" {
			http.Redirect(w, r, "/bucket/object", http.StatusFound)
			return
		}
		w.WriteHeader(http.StatusForbidden)
	})
	for path, redirected := range map[string]bool{"/moved": true, "/refused": false} {
		_, err := newClient(t, stagetest.New(t)).Send(t.Context(), get(server+path))
		var refusal *StatusError
		require.ErrorAs(t, err, &refusal)
		assert.Equal(t, redirected, refusal.Redirected, path)
	}
}

func TestErrorsHoldNoSignature(t *testing.T) {
	closed := httptest.NewServer(nil)
	closed.Close()
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/store":
			w.WriteHeader(http.StatusForbidden)
			_, _ = io.WriteString(w, "<Error><Code>SignatureDoesNotMatch</Code><Message>Bad "+r.RequestURI+"\nmore</Message><SignatureProvided>hush</SignatureProvided></Error>")
		case "/away":
			http.Redirect(w, r, closed.URL+"/?sig=hush", http.StatusFound)
		case "/broken":
			w.Header().Set("Location", "http://[/?sig=hush")
			w.WriteHeader(http.StatusFound)
		}
	})
	client := newClient(t, stagetest.New(t))
	for address, want := range map[string]string{
		server + "/store": "answered 403 Forbidden: SignatureDoesNotMatch: Bad /store", server + "/broken": "Location",
		server + "/away": closed.Listener.Addr().String() + ": dial", closed.URL: "refused", "http://[": "not a valid", "/": "not a valid",
	} {
		_, err := client.Send(t.Context(), get(address+"?sig=hush"))
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hush")
	}
}

func TestExplain(t *testing.T) {
	for body, want := range map[string]string{
		`{"message":"403 Forbidden - Job is not running"}`:           "403 Forbidden - Job is not running",
		`{"message":{"base":["too big"]}}`:                           `{"base":["too big"]}`,
		`{"error":"file is missing"}`:                                "file is missing",
		"\ufeff<?xml version=\"1.0\"?><Error><Code>A</Code></Error>": "A",
		"<html><body>Bad Gateway</body></html>":                      "",
		"":                                                           "",
	} {
		assert.Equal(t, want, Explain([]byte(body)), body)
	}
}

func FuzzExplain(f *testing.F) {
	f.Add([]byte(`{"message":"a\nb?sig=c"}`))
	f.Add([]byte("<Error><Code>A</Code><Message>" + strings.Repeat("é", 400) + "</Message></Error>"))
	f.Fuzz(func(t *testing.T, body []byte) {
		text := Explain(body)
		assert.LessOrEqual(t, len(text), maxMessage)
		assert.Equal(t, strings.ToValidUTF8(text, ""), text)
		assert.NotContains(t, text, "\n")
		assert.NotContains(t, text, "?sig=")
	})
}

func TestProxiesComeFromTheJobFirst(t *testing.T) {
	t.Setenv("HTTP_PROXY", "http://container.invalid")
	t.Setenv("NO_PROXY", "")
	t.Setenv("no_proxy", "")
	for want, variables := range map[string][]string{
		"http://container.invalid": nil,
		"http://job.invalid":       {"http_proxy=http://job.invalid"},
		"turned off":               {"HTTP_PROXY="},
		"bypassed":                 {"HTTP_PROXY=http://job.invalid", "no_proxy=other,.gitlab.invalid"},
	} {
		proxy, err := proxyConfig(stagetest.New(t, variables...).Variables).ProxyFunc()(&url.URL{Scheme: "http", Host: "www.gitlab.invalid"})
		require.NoError(t, err)
		if strings.HasPrefix(want, "http") {
			assert.Equal(t, want, proxy.String())
		} else {
			assert.Nil(t, proxy, want)
		}
	}

	proxy := serve(t, func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.RequestURI) })
	reply, err := newClient(t, stagetest.New(t, "HTTP_PROXY="+proxy)).Send(t.Context(), get("http://gitlab.invalid/x"))
	require.NoError(t, err)
	assert.Equal(t, "http://gitlab.invalid/x", string(reply.Body))
}

func TestPrivateAuthoritiesAreTrusted(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer server.Close()
	client := newClient(t, stagetest.New(t))
	_, err := client.Send(t.Context(), get(server.URL))
	require.ErrorContains(t, err, "mount it at /etc/gitlab-runner/certs/ca.crt")
	assert.False(t, MayPass(err))

	authority := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	file := filepath.Join(t.TempDir(), "ca.crt")
	require.NoError(t, os.WriteFile(file, []byte("\ufeff"+strings.ReplaceAll(authority, "\n", "\r\n")), 0o600))
	_, err = server.Certificate().Verify(x509.VerifyOptions{Roots: authorities(stagetest.New(t).Job, file)})
	assert.NoError(t, err, "mounted")

	require.NoError(t, syscall.Mkfifo(filepath.Dir(file)+"/a-pipe", 0o600))
	for _, variable := range []string{"SSL_CERT_FILE=" + file, "SSL_CERT_DIR=/missing:" + filepath.Dir(file), "SSL_CERT_FILE=certs/own.pem"} {
		j := stagetest.New(t, variable)
		client := newClient(t, j)
		if strings.HasSuffix(variable, "own.pem") {
			j.Write("certs/own.pem", authority)
		}
		_, err = client.Send(t.Context(), get(server.URL))
		assert.NoError(t, err, variable)
	}
	j := stagetest.New(t, "SSL_CERT_FILE=/only/in/the/jobs/image")
	j.Plan.Server.CA = authority
	_, err = newClient(t, j).Send(t.Context(), get(server.URL))
	assert.NoError(t, err)
}

func TestTheUserAgentIsTheRunners(t *testing.T) {
	j := stagetest.New(t)
	j.Plan.UserAgent = "gitlab-runner 1 (podrunner 2; linux/arm64)"
	reply, err := newClient(t, j).Send(t.Context(), get(serve(t, func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.UserAgent()) })))
	require.NoError(t, err)
	assert.Equal(t, j.Plan.UserAgent, string(reply.Body))
}

func TestReceive(t *testing.T) {
	content := make([]byte, 10_500)
	_, _ = rand.Read(content)
	for name, c := range map[string]struct {
		tag, laterTag string
		parts         Parts
		requests      int32
		failure       string
	}{
		"whole":         {`"a"`, `"a"`, Parts{}, 1, ""},
		"in ranges":     {`"a"`, `"a"`, Parts{1000, 4}, 11, ""},
		"with no tag":   {"", "", Parts{1000, 4}, 1, ""},
		"with weak tag": {`W/"a"`, `W/"a"`, Parts{1000, 4}, 1, ""},
		"a cut range":   {`"a"`, `"a"`, Parts{1000, 4}, 0, "unexpected EOF"},
		"replaced":      {`"a"`, `"b"`, Parts{1000, 4}, 0, "replaced during its download"},
	} {
		t.Run(name, func(t *testing.T) {
			var requests atomic.Int32
			server := serve(t, func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("ETag", map[bool]string{true: c.tag, false: c.laterTag}[requests.Add(1) == 1])
				if name == "a cut range" && r.Header.Get("Range") == "bytes=9500-10499" {
					w.Header().Set("Content-Range", "bytes 9500-10499/10500")
					w.Header().Set("Content-Length", "1000")
					w.WriteHeader(http.StatusPartialContent)
					return
				}
				http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
			})
			file, err := os.Create(filepath.Join(t.TempDir(), "file"))
			require.NoError(t, err)
			defer file.Close()
			require.NoError(t, file.Truncate(20_000), "what an earlier try left")
			client := newClient(t, stagetest.New(t))
			response, err := client.Open(t.Context(), get(server))
			require.NoError(t, err)
			defer response.Body.Close()

			var reading sync.WaitGroup
			var read []byte
			var readErr error
			err = client.Receive(t.Context(), file, response, c.parts, func(a *Arrival) {
				reading.Go(func() { read, readErr = io.ReadAll(a.Content(t.Context())) })
			})
			reading.Wait()
			assert.Equal(t, err, readErr)
			if c.failure != "" {
				require.ErrorContains(t, err, c.failure)
				assert.True(t, MayPass(err))
				again, err := client.Open(t.Context(), get(server))
				require.NoError(t, err)
				defer again.Body.Close()
				assert.NoError(t, client.Receive(t.Context(), file, again, c.parts, func(a *Arrival) { assert.Len(t, a.spans, 1) }))
				return
			}
			require.NoError(t, err)
			assert.True(t, bytes.Equal(content, read))
			received, err := os.ReadFile(file.Name())
			require.NoError(t, err)
			assert.True(t, bytes.Equal(content, received))
			assert.Equal(t, c.requests, requests.Load())
		})
	}
}

func TestAnUnknownSizeIsToldAsItArrives(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "file"))
	require.NoError(t, err)
	defer file.Close()
	var sizes []int64
	response := &http.Response{ContentLength: -1, Body: io.NopCloser(io.MultiReader(Text("ab"), Text("cde")))}
	require.NoError(t, newClient(t, stagetest.New(t)).Receive(t.Context(), file, response, Parts{}, func(a *Arrival) {
		a.OnSize(func(size int64) { sizes = append(sizes, size) })
	}))
	assert.Equal(t, []int64{2, 5}, sizes)
}
