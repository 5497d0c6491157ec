package credhelper

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// install puts docker-credential-test on PATH.
func install(t *testing.T, script string) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "docker-credential-test"), []byte("#!/bin/sh\n"+script), 0o700))
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
}

func TestListAndGet(t *testing.T) {
	install(t, `case "$*" in
		list) echo '{"b.test": "robot", "https://a.test": "robot"}';;
		get) printf '{"ServerURL": "other.test", "Username": "robot", "Secret": "for %s"}' "$(cat)";;
	esac`)
	h := New(t.Context())

	registries, err := h.List("test")
	require.NoError(t, err)
	assert.Equal(t, []string{"b.test", "https://a.test"}, registries)

	username, password, err := h.Get("test", "$(a.test)")
	require.NoError(t, err)
	assert.Equal(t, "robot:for $(a.test)", username+":"+password)
}

func TestErrorsQuoteNoOutput(t *testing.T) {
	for script, want := range map[string]string{
		"echo hunter2; echo hunter2 >&2; exit 3":                "docker-credential-test get failed (exit status 3)",
		"echo hunter2":                                          "did not answer get with",
		"echo credentials not found in native keychain; exit 1": "docker-credential-test has none",
		`echo '{"Username": "", "Secret": ""}'`:                 "docker-credential-test has none",
		`echo '{"Username": "<token>", "Secret": "hunter2"}'`:   "gave an identity token",
		"exec yes hunter2":                                      "printed more than 64 KiB",
	} {
		install(t, script)
		_, _, err := New(t.Context()).Get("test", "a.test")
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
	_, err := New(t.Context()).List("absent")
	assert.ErrorContains(t, err, "docker-credential-absent is not on the runner's PATH")
}

func TestAJobsLimits(t *testing.T) {
	install(t, `if [ "$1" = list ]; then echo {}; else exec sleep 600; fi`)

	h := New(t.Context())
	h.callsLeft = 1
	_, err := h.List("test")
	require.NoError(t, err)
	_, err = h.List("test")
	require.ErrorContains(t, err, "has had its 100 calls")

	h = New(t.Context())
	h.timeLeft = time.Millisecond
	_, _, err = h.Get("test", "a.test")
	require.ErrorContains(t, err, "gave no answer")
	_, err = h.List("test")
	assert.ErrorContains(t, err, "or 1m0s of credential helpers")
}
