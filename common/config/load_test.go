package config

import (
	"encoding/binary"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/podrunner/gitlab-runner/common/config/internal/keys"
)

func writeConfig(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config.toml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func loadClean(t *testing.T, path string) *Config {
	t.Helper()
	config, warnings, err := Load(path)
	require.NoError(t, err)
	require.Empty(t, warnings)
	return config
}

const everyShape = `concurrent = 4
connection_max_age = "0s"
[[runners]]
  token_expires_at = 2030-01-31T12:00:00Z
  prepare_timeout = "90s"
  pre_build_script = """
one
two"""
  [runners.feature_flags]
    FF_TIMESTAMPS = false
  [runners.cache]
    Type = "s3"
  [runners.kubernetes]
    privileged = false
    cleanup_grace_period_seconds = 0
    pull_policy = "always"
    cpu_limit = "1"
    helper_memory_request = "64Mi"
    service_ephemeral_storage_limit_overwrite_max_allowed = "1Gi"
    pod_cpu_request = "2"
    [runners.kubernetes.pod_labels]
      "example.com/Team" = "Blue"
    [runners.kubernetes.build_container_security_context.capabilities]
      drop = []
    [[runners.kubernetes.volumes.empty_dir]]
      name = "scratch"
      mount_path = "/scratch"
      medium = "Memory"
    [runners.kubernetes.container_lifecycle.pre_stop.http_get]
      port = 8080
    [[runners.kubernetes.affinity.pod_anti_affinity.required_during_scheduling_ignored_during_execution]]
      topology_key = "zone"
      namespace_selector = {}
`

func everyShapeConfig() *Config {
	return &Config{Concurrent: 4, ConnectionMaxAge: new(time.Duration(0)), Runners: []*Runner{{
		TokenExpiresAt: time.Date(2030, 1, 31, 12, 0, 0, 0, time.UTC),
		PrepareTimeout: 90 * time.Second,
		PreBuildScript: "one\ntwo",
		FeatureFlags:   map[string]bool{"FF_TIMESTAMPS": false},
		Cache:          Cache{Type: "s3"},
		Kubernetes: Kubernetes{
			Privileged:                    new(false),
			CleanupGracePeriodSeconds:     new(int64(0)),
			PullPolicy:                    keys.OneOrMore{"always"},
			BuildResources:                Resources{CPU: Resource{Limit: "1"}},
			HelperResources:               Resources{Memory: Resource{Request: "64Mi"}},
			ServiceResources:              Resources{EphemeralStorage: Resource{LimitOverwriteMaxAllowed: "1Gi"}},
			PodResources:                  Resources{CPU: Resource{Request: "2"}},
			PodLabels:                     map[string]string{"example.com/Team": "Blue"},
			BuildContainerSecurityContext: SecurityContext{Capabilities: Capabilities{Drop: []string{}}},
			Volumes:                       Volumes{EmptyDir: []EmptyDirVolume{{Mount: Mount{Name: "scratch", MountPath: "/scratch"}, Medium: "Memory"}}},
			ContainerLifecycle:            corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{HTTPGet: &corev1.HTTPGetAction{Port: intstr.FromInt32(8080)}}},
			Affinity: corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
				RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: "zone", NamespaceSelector: &metav1.LabelSelector{}}},
			}},
		},
	}}}
}

func TestEveryWayToSaveAFileGivesTheSameConfig(t *testing.T) {
	windows := "\ufeff" + strings.ReplaceAll(everyShape, "\n", "\r\n")
	var wide []byte
	for _, unit := range utf16.Encode([]rune(windows)) {
		wide = binary.LittleEndian.AppendUint16(wide, unit)
	}
	for name, text := range map[string]string{
		"clean":         everyShape,
		"mark and CRLF": windows,
		"UTF-16":        string(wide),
		"letter case": strings.NewReplacer("runners", "Runners", "kubernetes.volumes", "KUBERNETES.volumes", "cpu_limit", "CPU_LIMIT",
			`Type = "s3"`, `type = "S3"`, "FF_TIMESTAMPS", "ff_timestamps", "topology_key", "Topology_Key", "always", "Always").Replace(everyShape),
		"inline and dotted": `concurrent = 4
connection_max_age = 0
runners = [{token_expires_at = "2030-01-31T12:00:00Z", prepare_timeout = 90_000_000_000, pre_build_script = "one\ntwo",
  feature_flags.FF_TIMESTAMPS = false, cache.Type = 's3', kubernetes = {privileged = false, cleanup_grace_period_seconds = 0,
  pull_policy = ["always"], cpu_limit = "1", helper_memory_request = "64Mi", pod_cpu_request = "2",
  service_ephemeral_storage_limit_overwrite_max_allowed = "1Gi", pod_labels."example.com/Team" = "Blue",
  build_container_security_context.capabilities.drop = [], container_lifecycle.pre_stop.http_get.port = 8080,
  volumes.empty_dir = [{name = "scratch", mount_path = "/scratch", medium = "Memory"}],
  affinity.pod_anti_affinity.required_during_scheduling_ignored_during_execution = [{topology_key = "zone", namespace_selector = {}}]}}]`,
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, everyShapeConfig(), loadClean(t, writeConfig(t, text))) })
	}
}

func TestWhatGitLabRunnerWritesLoadsWithNoWarning(t *testing.T) {
	config := loadClean(t, "../../examples/deadline/config.toml")
	require.Len(t, config.Runners, 1)
	runner := config.Runners[0]
	assert.Equal(t, 30*time.Second, config.EffectiveShutdownTimeout())
	assert.True(t, runner.TokenExpiresAt.IsZero())
	assert.Equal(t, "default", runner.Kubernetes.EffectiveNamespace())
	assert.Equal(t, new(int64(100)), runner.Kubernetes.PodSecurityContext.RunAsUser)
}

func TestLoadCompletesRunners(t *testing.T) {
	t.Setenv("HOST", "gitlab.example.com")
	t.Setenv("TOKEN", "glrt-t1_abcdefghijkl\n")
	path := writeConfig(t, `labels = {site = "a", team = "b"}
[[runners]]
name = "$HOST"
url = "https://${HOST}:8443"
token = "$TOKEN"
labels = {team = "c"}`)
	ca := filepath.Join(filepath.Dir(path), "certs", "gitlab.example.com.crt")
	require.NoError(t, os.Mkdir(filepath.Dir(ca), 0o700))
	require.NoError(t, os.WriteFile(ca, nil, 0o600))

	assert.Equal(t, &Runner{
		Name: "$HOST", URL: "https://gitlab.example.com:8443", Token: "glrt-t1_abcdefghijkl", TLSCAFile: ca,
		Labels: map[string]string{"site": "a", "team": "c"},
	}, loadClean(t, path).Runners[0])
}

func TestShortToken(t *testing.T) {
	for token, want := range map[string]string{
		"glrt-t1_abcdefghijkl": "abcdefghi", "glrtr-ABCDEFGHIJKL": "ABCDEFGHI", "t3_abcdefghijkl": "abcdefghi", "abcdefghijkl": "abcdefghi", "": "",
	} {
		assert.Equal(t, want, (&Runner{Token: token}).ShortToken())
	}
}

// The manual takes defaults from the tags, and the code from the methods.
func TestDefaultsAreTheDocumentedOnes(t *testing.T) {
	var c Config
	var r Runner
	k := &r.Kubernetes
	for path, value := range map[string]any{
		"concurrent": c.EffectiveConcurrent(), "check_interval": c.EffectiveCheckInterval().Seconds(),
		"shutdown_timeout": c.EffectiveShutdownTimeout().Seconds(), "connection_max_age": c.EffectiveConnectionMaxAge(),
		"runners.output_limit": r.EffectiveOutputLimit() >> 10, "runners.request_concurrency": r.EffectiveRequestConcurrency(),
		"runners.unhealthy_requests_limit": r.EffectiveUnhealthyRequestsLimit(), "runners.unhealthy_interval": r.EffectiveUnhealthyInterval(),
		"runners.builds_dir": r.EffectiveBuildsDir(), "runners.cache_dir": r.EffectiveCacheDir(),
		"runners.safe_directory_checkout": r.EffectiveSafeDirectoryCheckout(), "runners.custom_build_dir.enabled": r.CustomBuildDir.EffectiveEnabled(),
		"runners.artifact.upload_timeout":              r.Artifact.EffectiveUploadTimeout(),
		"runners.artifact.response_header_timeout":     r.Artifact.EffectiveResponseHeaderTimeout(),
		"runners.kubernetes.namespace":                 k.EffectiveNamespace(),
		"runners.kubernetes.poll_interval":             k.EffectivePollInterval().Seconds(),
		"runners.kubernetes.poll_timeout":              k.EffectivePollTimeout().Seconds(),
		"runners.kubernetes.retry_backoff_max":         k.EffectiveRetryBackoffMax().Milliseconds(),
		"runners.kubernetes.cleanup_resources_timeout": k.EffectiveCleanupResourcesTimeout(),
		"runners.kubernetes.print_pod_warning_events":  k.EffectivePrintPodWarningEvents(),
		"runners.kubernetes.warm_pool.max_age":         k.WarmPool.EffectiveMaxAge(),
	} {
		key := rootKey()
		for name := range strings.SplitSeq(path, ".") {
			key = key.Child(name)
		}
		documented := key.Tag.Get("default")
		if duration, err := time.ParseDuration(documented); err == nil {
			documented = duration.String()
		}
		assert.Equal(t, documented, fmt.Sprint(value), path)
	}
}

func TestHugeNumbers(t *testing.T) {
	config, _, err := Parse("f", []byte("[[runners]]\nrequest_concurrency = 999_999_999\nkubernetes.poll_timeout = 9_999_999_999"))
	require.NoError(t, err)
	assert.Equal(t, 1000, config.Runners[0].EffectiveRequestConcurrency())
	assert.Greater(t, config.Runners[0].Kubernetes.EffectivePollTimeout(), 365*24*time.Hour)
}

func TestSizeLimit(t *testing.T) {
	full := strings.Repeat("#", maxFileSize)
	loadClean(t, writeConfig(t, full))
	for _, path := range []string{writeConfig(t, full+"\n"), "/dev/zero"} {
		_, _, err := Load(path)
		assert.ErrorContains(t, err, "over the limit of 4 MiB")
	}
}

func TestMissingFile(t *testing.T) {
	_, _, err := Load(filepath.Join(t.TempDir(), "config.toml"))
	assert.ErrorIs(t, err, fs.ErrNotExist)
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(everyShape))
	f.Add([]byte("[[runners]]\n[[runners.kubernetes.pod_spec]]\npatch = 'containers: [{name: a}]'\n[session_server]\nlisten_address = 'x'"))
	f.Add([]byte("Runners = [1]\nrunners = [{}, 2, {}]"))
	f.Fuzz(func(t *testing.T, data []byte) {
		config, warnings, err := Parse("config.toml", data)
		require.NotEqual(t, config == nil, err == nil)
		for _, warning := range warnings {
			require.Positive(t, warning.Line, warning.Message)
		}
	})
}

func BenchmarkParse(b *testing.B) {
	_, entry, _ := strings.Cut(everyShape, "[[runners]]")
	for name, runners := range map[string]int{"one runner": 1, "1000 runners": 1000} {
		data := []byte(strings.Repeat("[[runners]]"+entry, runners))
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(data)))
			for b.Loop() {
				_, _, err := Parse("config.toml", data)
				require.NoError(b, err)
			}
		})
	}
}
