package pipeline

import (
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/tree"
)

// maxTags is GitLab's limit.
const maxTags = 49

// checkServerKeywords refuses what GitLab refuses in the keywords that only it acts on.
func checkServerKeywords(definition tree.Value) {
	if tags := definition.Get("tags"); len(tags.Texts()) > maxTags {
		tags.Failf("a job has at most %d of them: drop some", maxTags)
	}
	definition.Get("interruptible").BoolOr(false)
	definition.Get("manual_confirmation").Str()
	definition.Get("publish").Str()
	definition.Get("identity").OneOf("google_cloud")
	if dast := definition.Get("dast_configuration").Allow("site_profile", "scanner_profile"); dast.IsSet() && definition.Get("stage").Str() != "dast" {
		dast.Failf("only a job of the stage dast takes it: set `stage: dast`")
	}
	if pages := definition.Get("pages"); pages.Kind != tree.Bool {
		checkPeriod(pages.Allow("path_prefix", "expire_in", "publish").Get("expire_in"))
	}
	for _, token := range definition.Get("id_tokens").Entries() {
		token.Allow("aud").Require("aud").Strings()
	}
	for _, secret := range definition.Get("secrets").Entries() {
		checkSecret(secret)
	}
	if release := definition.Get("release"); release.IsSet() {
		checkRelease(release)
	}
}

// secretStores gives the keys under each store's name. The first is required.
var secretStores = map[string][]string{
	"vault":                  {"path", "engine", "field"},
	"gcp_secret_manager":     {"name", "version"},
	"azure_key_vault":        {"name", "version"},
	"aws_secrets_manager":    {"secret_id", "version_id", "version_stage", "region", "role_arn", "role_session_name", "field"},
	"gitlab_secrets_manager": {"name", "source"},
	"akeyless":               nil,
}

func checkSecret(secret tree.Value) {
	stores := slices.Sorted(maps.Keys(secretStores))
	secret.Allow(append(stores, "file", "token")...).Get("file").BoolOr(true)
	stores = slices.DeleteFunc(stores, func(name string) bool { return !secret.Get(name).IsSet() })
	if len(stores) != 1 {
		secret.Failf("name one store for the secret, such as vault")
		return
	}
	if store, keys := secret.Get(stores[0]), secretStores[stores[0]]; store.Kind == tree.Map && keys != nil {
		store.Allow(keys...).Require(keys[0])
		store.Get("engine").Allow("name", "path")
	}
}

// isoDate matches the start of ISO 8601's dates: by month, by week or by day of the year.
var isoDate = regexp.MustCompile(`^\d{4}-?(\d\d-?\d\d|W\d\d|\d{3})`)

func checkRelease(release tree.Value) {
	release.Allow("tag_name", "tag_message", "name", "description", "ref", "milestones", "released_at", "assets")
	release.Require("tag_name").Str()
	release.Require("description").Str()
	release.Get("milestones").Strings()
	if date := release.Get("released_at"); date.IsSet() && !isoDate.MatchString(date.Str()) {
		date.Failf("%q is not a date: write it as '2026-03-15T08:00:00Z'", date.Text)
	}
	for _, link := range release.Get("assets").Allow("links").Get("links").Sequence() {
		link.Allow("name", "url", "filepath", "direct_asset_path", "link_type")
		link.Require("name").Str()
		link.Require("url").Str()
		link.Get("link_type").OneOf("runbook", "package", "image", "other")
	}
}

func checkAutoCancel(v tree.Value) {
	v.Allow("on_new_commit", "on_job_failure")
	v.Get("on_new_commit").OneOf("conservative", "interruptible", "none")
	v.Get("on_job_failure").OneOf("all", "none")
}

// Absent says what the job would get from GitLab and runs without, and how to supply it.
func (j *Job) Absent() []string {
	var notes []string
	lacks := func(name string) bool {
		_, given := j.given.Lookup(name)
		return !given
	}
	for _, name := range j.definition.Get("id_tokens").Keys() {
		if lacks(name) {
			notes = append(notes, fmt.Sprintf("the ID token %s is absent, as only GitLab can sign one: pass it with --var %[1]s", name))
		}
	}
	for name, secret := range j.definition.Get("secrets").Entries() {
		flag := "--var " + name
		if secret.Get("file").BoolOr(true) {
			flag = "--file-var " + name + "=PATH"
		}
		if lacks(name) {
			notes = append(notes, fmt.Sprintf("the secret %s is absent: pass it with %s", name, flag))
		}
	}
	for _, entry := range [][2]string{
		{"identity", "the cloud's credentials of `identity` are absent: pass yours with --file-var"},
		{"dast_configuration", "the DAST profiles are absent: pass their variables with --var"},
		{"release", "the script runs, and no release is made"},
	} {
		if j.definition.Get(entry[0]).IsSet() {
			notes = append(notes, entry[1])
		}
	}
	return notes
}
