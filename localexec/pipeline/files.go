package pipeline

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/rules"
	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/tree"
)

const maxCaches = 4

var otherReports = []string{
	"accessibility", "annotations", "api_fuzzing", "browser_performance", "cluster_applications", "cluster_image_scanning",
	"cobertura", "codequality", "container_scanning", "coverage_fuzzing", "coverage_report", "cyclonedx", "dast",
	"dependency_scanning", "junit", "license_management", "license_scanning", "load_performance", "lsif", "metrics",
	"performance", "repository_xray", "requirements", "requirements_v2", "sarif", "sast", "scip", "secret_detection", "terraform",
}

func readOutcome(v tree.Value) job.When {
	return job.When(cmp.Or(v.OneOf("on_success", "on_failure", "always"), "on_success"))
}

func readArtifacts(v tree.Value) []job.Artifact {
	v.Allow("paths", "exclude", "untracked", "name", "when", "expire_in", "expose_as", "public", "access", "reports")
	noteIgnored(v, "expire_in", "expose_as", "public", "access")
	var artifacts []job.Artifact
	archive := job.Artifact{
		Type: "archive", Format: "zip",
		Name:      v.Get("name").Str(),
		Paths:     v.Get("paths").Strings(),
		Exclude:   v.Get("exclude").Strings(),
		Untracked: v.Get("untracked").BoolOr(false),
		When:      readOutcome(v.Get("when")),
	}
	if len(archive.Paths) > 0 || archive.Untracked {
		artifacts = append(artifacts, archive)
	}
	reports := v.Get("reports").Allow(slices.Concat([]string{"dotenv"}, otherReports)...)
	for kind, report := range reports.Entries() {
		if kind != "dotenv" {
			report.Notef("artifacts:reports are passed over, but for dotenv: to get such a file, list it under paths")
		}
	}
	if paths := reports.Get("dotenv").Strings(); len(paths) > 0 {
		artifacts = append(artifacts, job.Artifact{Type: "dotenv", Format: "gzip", Name: "dotenv", Paths: paths, When: job.Always})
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
			Paths:     entry.Get("paths").Strings(),
			Untracked: entry.Get("untracked").BoolOr(false),
			Policy:    cmp.Or(entry.Get("policy").Str(), "pull-push"),
			When:      readOutcome(entry.Get("when")),
		}
		if !strings.Contains(cache.Policy, "$") {
			entry.Get("policy").OneOf("pull-push", "pull", "push")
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
		return cmp.Or(v.Str(), "default")
	}
	v.Allow("files", "files_commits", "prefix")
	patterns := slices.Concat(v.Get("files").Strings(), v.Get("files_commits").Strings())
	id := strings.Join(patterns, "\n")
	if _, ok := r.digests[id]; !ok {
		digest, err := r.digest(patterns)
		if err != nil {
			v.Failf("%w", err)
		}
		r.digests[id] = digest
	}
	if prefix := v.Get("prefix").Str(); prefix != "" {
		return prefix + "-" + r.digests[id]
	}
	return r.digests[id]
}

// digest changes with the content of the files that match. With none, it is "default".
func (r *reader) digest(patterns []string) (string, error) {
	files, err := r.files.List(rules.Project{})
	if err != nil {
		return "", err
	}
	hash, matched := sha256.New(), false
	for _, name := range files {
		if !slices.ContainsFunc(patterns, func(p string) bool { return doublestar.MatchUnvalidated(strings.TrimPrefix(p, "./"), name) }) {
			continue
		}
		file, err := r.repository.Open(name)
		if err != nil {
			return "", err
		}
		_, err = io.Copy(hash, file)
		if err = errors.Join(err, file.Close()); err != nil {
			return "", err
		}
		matched = true
	}
	if !matched {
		return "default", nil
	}
	return hex.EncodeToString(hash.Sum(nil)[:20]), nil
}
