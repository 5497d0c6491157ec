package pipeline

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/rules"
	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/tree"
)

// GitLab's limits.
const (
	maxCaches       = 4
	maxKeyFiles     = 2
	maxFallbackKeys = 5
)

var otherReports = []string{
	"accessibility", "annotations", "api_fuzzing", "browser_performance", "cluster_applications", "cluster_image_scanning",
	"cobertura", "codequality", "container_scanning", "coverage_fuzzing", "coverage_report", "cyclonedx", "dast",
	"dependency_scanning", "junit", "license_management", "license_scanning", "load_performance", "lsif", "metrics",
	"performance", "repository_xray", "requirements", "requirements_v2", "sarif", "sast", "scip", "secret_detection", "terraform",
}

func readOutcome(v tree.Value) job.When {
	return job.When(cmp.Or(v.OneOf("on_success", "on_failure", "always"), "on_success"))
}

var exposedName = regexp.MustCompile(`^\w[-\w ]{0,99}$`)

func checkExposure(artifacts tree.Value) {
	name := artifacts.Get("expose_as")
	if !name.IsSet() {
		return
	}
	if !exposedName.MatchString(name.OnlyStr()) {
		name.Failf("a name has up to 100 letters, digits, spaces, - and _")
	}
	if paths := artifacts.Require("paths"); strings.Contains(strings.Join(paths.Texts(), ""), "*") {
		paths.Failf("with expose_as they take no *: name the files or their folder")
	}
}

// publishedFolder is what GitLab adds to the artifacts of a job for Pages, and "" for any other job.
func publishedFolder(name string, definition tree.Value) string {
	pages, publish := definition.Get("pages"), definition.Get("publish")
	if pages.Kind == tree.Map || pages.BoolOr(name == "pages") {
		return cmp.Or(pages.Get("publish").Str(), publish.Str(), "public")
	}
	if publish.IsSet() {
		publish.Failf("only a job for Pages takes it: write it under pages")
	}
	return ""
}

func readArtifacts(v tree.Value, published string) []job.Artifact {
	v.Allow("paths", "exclude", "untracked", "name", "when", "expire_in", "expose_as", "public", "access", "reports")
	noteIgnored(v, "expire_in", "expose_as", "public", "access")
	checkPeriod(v.Get("expire_in"))
	checkExposure(v)
	v.Get("public").BoolOr(true)
	if v.Get("access").OneOf("all", "developer", "maintainer", "none") != "" && v.Get("public").IsSet() {
		v.Get("public").Failf("it cannot be used together with access: keep access")
	}
	var artifacts []job.Artifact
	archive := job.Artifact{
		Type: "archive", Format: "zip",
		Name:      v.Get("name").Str(),
		Paths:     v.Get("paths").Texts(),
		Exclude:   v.Get("exclude").Texts(),
		Untracked: v.Get("untracked").BoolOr(false),
		When:      readOutcome(v.Get("when")),
	}
	if published != "" && !slices.Contains(archive.Paths, published) {
		archive.Paths = append(archive.Paths, published)
	}
	if len(archive.Paths) > 0 || archive.Untracked {
		artifacts = append(artifacts, archive)
	}
	reports := v.Get("reports").Allow(slices.Concat([]string{"dotenv"}, otherReports)...)
	for kind, report := range reports.Entries() {
		if kind == "coverage_report" && report.IsSet() {
			report.Allow("coverage_format", "path").Require("coverage_format").OneOf("cobertura", "jacoco")
			report = report.Require("path")
		}
		// A zip keeps the folders of the files, for the user to open. GitLab reads a dotenv report itself.
		format := "zip"
		if kind == "dotenv" {
			format = "gzip"
		}
		if paths := report.Strings(); len(paths) > 0 {
			artifacts = append(artifacts, job.Artifact{Type: kind, Format: format, Name: kind, Paths: paths, When: job.Always})
		}
	}
	return artifacts
}

func (r *reader) readCaches(v tree.Value) []job.Cache {
	entries := v.List()
	if len(entries) > maxCaches {
		v.Failf("a job has at most %d caches: merge some", maxCaches)
	}
	var caches []job.Cache
	for _, entry := range entries {
		entry.Allow("key", "fallback_keys", "paths", "untracked", "unprotect", "policy", "when")
		suffix := "-non_protected"
		if !entry.Get("unprotect").BoolOr(false) && r.event.protected() {
			suffix = "-protected"
		}
		cache := job.Cache{
			Key:       r.readCacheKey(entry.Get("key")) + suffix,
			Paths:     entry.Get("paths").Texts(),
			Untracked: entry.Get("untracked").BoolOr(false),
			Policy:    cmp.Or(entry.Get("policy").Str(), "pull-push"),
			When:      readOutcome(entry.Get("when")),
		}
		if !strings.Contains(cache.Policy, "$") {
			entry.Get("policy").OneOf("pull-push", "pull", "push")
		}
		if len(entry.Get("fallback_keys").Sequence()) > maxFallbackKeys {
			entry.Get("fallback_keys").Failf("a cache has at most %d of them: drop some", maxFallbackKeys)
		}
		for _, key := range entry.Get("fallback_keys").Strings() {
			cache.FallbackKeys = append(cache.FallbackKeys, key+suffix)
		}
		if len(cache.Paths) > 0 || cache.Untracked {
			caches = append(caches, cache)
		}
	}
	return caches
}

func (r *reader) readCacheKey(v tree.Value) string {
	if v.Kind != tree.Map {
		return cmp.Or(readKeyText(v), "default")
	}
	v.Allow("files", "files_commits", "prefix")
	patterns := slices.Concat(v.Get("files").Texts(), v.Get("files_commits").Texts())
	if len(patterns) == 0 || len(patterns) > maxKeyFiles || v.Get("files").IsSet() == v.Get("files_commits").IsSet() {
		v.Failf("name one or two files, under either files or files_commits: a wildcard can stand for more")
	}
	id := strings.Join(patterns, "\n")
	if _, ok := r.digests[id]; !ok {
		digest, err := r.digest(patterns)
		if err != nil {
			v.Failf("%w", err)
		}
		r.digests[id] = digest
	}
	if prefix := readKeyText(v.Get("prefix")); prefix != "" {
		return prefix + "-" + r.digests[id]
	}
	return r.digests[id]
}

func readKeyText(v tree.Value) string {
	key := v.Str()
	if plain := strings.NewReplacer("%2f", "/", "%2e", ".").Replace(strings.ToLower(key)); strings.Contains(plain, "/") || plain == "." || plain == ".." {
		v.Failf("a key may not have a slash, or be only dots: write - in their place")
	}
	return key
}

// digest changes with the content of the files that match. With none, it is "default".
func (r *reader) digest(patterns []string) (string, error) {
	files, err := r.files.List(rules.Project{})
	if err != nil {
		return "", err
	}
	var matched []string
	for _, pattern := range patterns {
		matches, err := rules.Glob(strings.TrimPrefix(pattern, "./"), files)
		if err != nil {
			return "", err
		}
		matched = slices.AppendSeq(matched, matches)
	}
	if len(matched) == 0 {
		return "default", nil
	}
	slices.Sort(matched)
	hash := sha256.New()
	for _, name := range slices.Compact(matched) {
		file, err := r.source.Repository.Open(name)
		if err != nil {
			return "", err
		}
		_, err = io.Copy(hash, file)
		if err = errors.Join(err, file.Close()); err != nil {
			return "", err
		}
	}
	return hex.EncodeToString(hash.Sum(nil)[:20]), nil
}
