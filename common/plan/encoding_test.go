package plan

import (
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/test/golden"
)

// everything has each field that release 8976177 had set.
func everything() *Plan {
	signed := func(method string) SignedRequest {
		return SignedRequest{URL: "https://bucket.example.com/" + method, Header: http.Header{"X-Method": {method}}, Parts: S3Parts}
	}
	return &Plan{
		JobID: 7, Token: "glcbt-example", Deadline: time.Date(2026, time.March, 4, 9, 15, 2, 417, time.UTC), Timeout: time.Hour,
		Server:     Server{URL: "https://gitlab.example.com", CA: "ca", Cert: "cert", Key: "key"},
		Log:        Log{Masks: []string{"hunter2"}, TokenPrefixes: []string{"glpat-"}, Timestamps: true, Sections: true, Limit: 4 << 20},
		Variables:  job.Variables{{Key: "KEY", Value: "<é>\n", Public: true, Masked: true, File: true, Raw: true}},
		Flags:      map[string]bool{"FF_TIMESTAMPS": true},
		ProjectDir: "/builds/group/app", SharedBuildsDir: true, DebugTrace: true, KeepShell: true,
		ServicePorts: []ServicePort{{Service: "postgres", Port: 5432}},
		Sources: Sources{
			Git: job.Git{
				RepoURL: "https://gitlab.example.com/group/app.git", Ref: "main", RefType: "branch", SHA: "7c1e", BeforeSHA: "4b0a",
				Refspecs: []string{"+refs/heads/main:refs/remotes/origin/main"}, Depth: 20, ObjectFormat: "sha256",
			},
			AllowFetch: true, ArchiveURL: RunnerURL + "/sources", Before: []string{"before"}, After: []string{"after"},
			Timeout: time.Minute, SafeDirectory: true, CleanGitConfig: new(true),
		},
		Cache: Cache{
			Dir:           "/cache/group/app",
			Entries:       []job.Cache{{Key: "mod", FallbackKeys: []string{"base"}, Paths: []string{".mod"}, Untracked: true, Policy: "pull", When: job.Always}},
			Objects:       map[string][]CacheObject{"mod": {{Name: "project/1/mod", Get: signed("get"), Put: signed("put")}}},
			MaxUploadSize: 1 << 30,
		},
		Artifacts: Artifacts{
			Dependencies: []job.Dependency{{ID: 6, Name: "build", Token: "glcbt-other", File: &job.ArtifactFile{Name: "artifacts.zip", Size: 48213}}},
			Uploads: []job.Artifact{{
				Name: "dist", Paths: []string{"dist/"}, Exclude: []string{"*.o"}, Untracked: true, When: job.OnFailure, ExpireIn: "1 week", Type: "archive", Format: "zip",
			}},
			UploadTimeout: 2 * time.Hour, ResponseHeaderTimeout: 10 * time.Minute,
		},
		Steps:       []job.Step{{Name: "script", Script: []string{"make"}, When: job.OnSuccess, AllowFailure: true}},
		AfterScript: []string{"make clean"},
		Resources:   Resources{CPURequest: "500m", CPULimit: "2", MemoryRequest: "1Gi", MemoryLimit: "4Gi"},
	}
}

// large is everything, with a value that calls for format 2.
func large() *Plan {
	p := everything()
	p.Variables = append(p.Variables, job.Variable{Key: "EMPTY"}, job.Variable{Key: "LARGE", Value: strings.Repeat("\x01", maxTextsInJSON)})
	return p
}

// The files stand for what running jobs hold: never write them anew. Release 8976177 wrote the first.
func TestStoredPlansOpenWhole(t *testing.T) {
	for file, want := range map[string]*Plan{"testdata/plan-1.gz": everything(), "testdata/plan-2.gz": large()} {
		stored, err := os.ReadFile(file)
		require.NoError(t, err)
		got, err := Decode(stored)
		require.NoError(t, err)
		assert.Equal(t, want, got, file)
	}
}

func TestEncodeWritesTheOldestFormatThatServes(t *testing.T) {
	for version, build := range map[int]func() *Plan{1: everything, 2: large} {
		p := build()
		encoded, err := p.Encode()
		require.NoError(t, err)
		assert.Equal(t, build(), p, "the plan is not changed")
		e, err := Unpack[envelope](encoded)
		require.NoError(t, err)
		assert.Equal(t, version, e.Version)
		got, err := Decode(encoded)
		require.NoError(t, err)
		assert.Equal(t, p, got)
	}
}

func TestBinaryValuesAreKept(t *testing.T) {
	p := &Plan{Variables: job.Variables{{Key: "KEYSTORE", Value: "\xfe\xed\x00", File: true}}}
	encoded, err := p.Encode()
	require.NoError(t, err)
	got, err := Decode(encoded)
	require.NoError(t, err)
	assert.Equal(t, p, got)
}

func TestDecodeRefuses(t *testing.T) {
	masked := &Plan{Log: Log{Masks: []string{""}}}
	for want, e := range map[string]envelope{
		"has format 3, and this release reads formats 1 to 2": {Version: Version + 1, Plan: masked},
		"lacks its version":     {Plan: masked},
		"or its content":        {Version: 1},
		"0 sizes for 1 texts":   {Version: 2, Plan: masked},
		"a text of -1 bytes":    {Version: 2, Plan: masked, Sizes: []int{-1}},
		"a text of 1073741824 ": {Version: 2, Plan: masked, Sizes: []int{1 << 30}},
		"unexpected EOF":        {Version: 2, Plan: masked, Sizes: []int{1}},
	} {
		packed, err := Pack(e)
		require.NoError(t, err)
		_, err = Decode(packed)
		assert.ErrorContains(t, err, want)
	}
}

func FuzzDecodeTexts(f *testing.F) {
	f.Add(3, 2, "ab\ncd")
	f.Fuzz(func(t *testing.T, first, second int, texts string) {
		packed, err := pack(envelope{Version: 2, Plan: &Plan{Log: Log{Masks: []string{"", ""}}}, Sizes: []int{first, second}}, []string{texts})
		require.NoError(t, err)
		p, err := Decode(packed)
		if first < 0 || second < 0 || first > len(texts) || second > len(texts)-first {
			require.Error(t, err)
			return
		}
		require.NoError(t, err)
		require.Equal(t, []string{texts[:first], texts[first : first+second]}, p.Log.Masks)
	})
}

func TestEveryFieldIsInAGoldenFile(t *testing.T) {
	golden.Whole[envelope](t, "testdata/plan-full.json")
}
