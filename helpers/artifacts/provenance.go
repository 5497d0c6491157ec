package artifacts

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/common/version"
	"github.com/podrunner/gitlab-runner/helpers/archive"
	"github.com/podrunner/gitlab-runner/helpers/internal/projectfiles"
	"github.com/podrunner/gitlab-runner/helpers/jobenv"
)

const buildType = "https://github.com/podrunner/gitlab-runner/blob/main/docs/artifacts.md#provenance"

// statement is an in-toto statement that holds SLSA provenance, version 1.
type statement struct {
	Type          string     `json:"_type"`
	Subject       []resource `json:"subject"`
	PredicateType string     `json:"predicateType"`
	Predicate     struct {
		BuildDefinition struct {
			BuildType            string            `json:"buildType"`
			ExternalParameters   map[string]string `json:"externalParameters"`
			InternalParameters   map[string]string `json:"internalParameters"`
			ResolvedDependencies []resource        `json:"resolvedDependencies"`
		} `json:"buildDefinition"`
		RunDetails struct {
			Builder struct {
				ID      string            `json:"id"`
				Version map[string]string `json:"version"`
			} `json:"builder"`
			Metadata struct {
				InvocationID string    `json:"invocationId"`
				StartedOn    time.Time `json:"startedOn"`
				FinishedOn   time.Time `json:"finishedOn"`
			} `json:"metadata"`
		} `json:"runDetails"`
	} `json:"predicate"`
}

type resource struct {
	Name   string            `json:"name,omitempty"`
	URI    string            `json:"uri,omitempty"`
	Digest map[string]string `json:"digest"`
}

// wantsProvenance, like the statement, reads the plan's variables, which no script can change.
func wantsProvenance(j jobenv.Job) bool {
	const schemaKey = "SLSA_PROVENANCE_SCHEMA_VERSION"
	j.Variables = j.Plan.Variables
	wanted := jobenv.Bool(j, "RUNNER_GENERATE_ARTIFACTS_METADATA", false)
	if schema := j.Variables.Get(schemaKey); wanted && schema != "" && schema != "v1" {
		j.Log.Warnf("%s is ignored: %q is not supported, so the provenance is v1", schemaKey, schema)
	}
	return wanted
}

// writeProvenance leaves the statement about files in a temporary file, which the caller removes.
func writeProvenance(ctx context.Context, j jobenv.Job, name string, files []*archive.File) (*archive.File, error) {
	s := newStatement(j.Plan, time.Now())
	for _, f := range files {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if !f.Mode.IsRegular() {
			continue
		}
		sum, err := digest(f)
		if err != nil {
			return nil, err
		}
		s.Subject = append(s.Subject, resource{Name: f.Name, Digest: map[string]string{"sha256": sum}})
	}
	dir, err := projectfiles.TempDir(j)
	if err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(dir, ".provenance-")
	if err != nil {
		return nil, err
	}
	encoder := json.NewEncoder(file)
	encoder.SetIndent("", " ")
	if err := errors.Join(encoder.Encode(s), file.Close()); err != nil {
		return nil, errors.Join(err, os.Remove(file.Name()))
	}
	written, err := archive.Stat(name, file.Name())
	if err == nil {
		written.Mode = 0o644
	}
	return written, err
}

func newStatement(p *plan.Plan, now time.Time) statement {
	s := statement{Type: "https://in-toto.io/Statement/v1", PredicateType: "https://slsa.dev/provenance/v1", Subject: []resource{}}
	source, jobID := strings.TrimSuffix(p.Sources.Git.RepoURL, ".git"), strconv.FormatInt(p.JobID, 10)

	build := &s.Predicate.BuildDefinition
	build.BuildType = buildType
	build.ExternalParameters = map[string]string{}
	for _, v := range p.Variables {
		build.ExternalParameters[v.Key] = "" // Any value may be a secret.
	}
	build.ExternalParameters["source"] = source
	build.ExternalParameters["entryPoint"] = p.Variables.Get("CI_JOB_NAME")
	build.InternalParameters = map[string]string{
		"architecture": runtime.GOARCH, "executor": "kubernetes", "job": jobID, "name": p.Variables.Get("CI_RUNNER_DESCRIPTION"),
	}
	build.ResolvedDependencies = []resource{{URI: source, Digest: map[string]string{"gitCommit": p.Sources.Git.SHA}}}

	run := &s.Predicate.RunDetails
	run.Builder.ID = source + "/-/runners/" + p.Variables.Get("CI_RUNNER_ID")
	run.Builder.Version = map[string]string{"podrunner": version.Version}
	run.Metadata.InvocationID = jobID
	run.Metadata.StartedOn = p.Deadline.Add(-p.Timeout).UTC().Truncate(time.Second)
	run.Metadata.FinishedOn = now.UTC().Truncate(time.Second)
	return s
}

func digest(f *archive.File) (string, error) {
	file, err := f.Open()
	if err != nil {
		return "", err
	}
	defer file.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, file)
	return hex.EncodeToString(sum.Sum(nil)), err
}
