//go:build linux

package git

import (
	"math"
	"slices"
	"strings"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/featureflags"
	"github.com/podrunner/gitlab-runner/helpers/jobenv"
)

const (
	strategyClone = "clone"
	strategyFetch = "fetch"
	strategyNone  = "none"
	strategyEmpty = "empty"
)

// options are the job's GIT_* variables.
type options struct {
	strategy    string
	nativeClone bool
	checkout    bool
	skipLFS     bool
	forceHTTPS  bool
	cleanFlags  []string
	fetchFlags  []string
	cloneFlags  []string
	submodules  submoduleOptions
	subset
}

type submoduleOptions struct {
	wanted, recursive bool
	depth             int
	paths, flags      []string
}

func readOptions(j jobenv.Job) (options, error) {
	o := options{
		strategy:   readStrategy(j),
		checkout:   jobenv.Bool(j, "GIT_CHECKOUT", true),
		skipLFS:    jobenv.Bool(j, "GIT_LFS_SKIP_SMUDGE", false),
		forceHTTPS: jobenv.Bool(j, "GIT_SUBMODULE_FORCE_HTTPS", false),
		cleanFlags: readFlags(j, "GIT_CLEAN_FLAGS", "-ffdx"),
		fetchFlags: readFlags(j, "GIT_FETCH_EXTRA_FLAGS", "--prune", "--quiet"),
		cloneFlags: readFlags(j, "GIT_CLONE_EXTRA_FLAGS"),
	}
	if !o.usesGit() {
		return o, nil
	}
	o.nativeClone = o.strategy == strategyClone && jobenv.Flag(j, featureflags.UseGitNativeClone)
	if len(o.cloneFlags) > 0 && !o.nativeClone {
		j.Log.Warnf("GIT_CLONE_EXTRA_FLAGS has no effect without GIT_STRATEGY=clone and %s.", featureflags.UseGitNativeClone)
	}
	var err error
	if o.subset, err = readSubset(j); err != nil {
		return o, err
	}
	if j.Plan.Sources.ArchiveURL != "" && (len(o.folders) > 0 || o.filter != "") {
		j.Log.Warnf("%s and %s have no effect here: the job gets the whole working tree, and may pass with files that a runner would leave out.", sparseVariable, filterVariable)
	}
	o.submodules, err = readSubmoduleOptions(j)
	return o, err
}

func (o options) usesGit() bool { return o.strategy == strategyClone || o.strategy == strategyFetch }

func readStrategy(j jobenv.Job) string {
	fallback := strategyClone
	if j.Plan.Sources.AllowFetch {
		fallback = strategyFetch
	}
	switch strategy := word(j.Variables, "GIT_STRATEGY"); strategy {
	case strategyClone, strategyFetch, strategyNone, strategyEmpty:
		return strategy
	case "":
	default:
		j.Log.Warnf("GIT_STRATEGY=%s is not clone, fetch, none or empty. Using %s.", strategy, fallback)
	}
	return fallback
}

func readSubmoduleOptions(j jobenv.Job) (o submoduleOptions, err error) {
	switch strategy := word(j.Variables, "GIT_SUBMODULE_STRATEGY"); strategy {
	case "", "none":
		return o, nil
	case "normal", "recursive":
		o = submoduleOptions{
			wanted:    true,
			recursive: strategy == "recursive",
			depth:     int(jobenv.Number(j, "GIT_SUBMODULE_DEPTH", int64(j.Plan.Sources.Git.Depth), 0, math.MaxInt32)),
			paths:     strings.Fields(j.Variables.Get("GIT_SUBMODULE_PATHS")),
			flags:     readFlags(j, "GIT_SUBMODULE_UPDATE_FLAGS"),
		}
	default:
		return o, job.Failf(job.ScriptFailure, "GIT_SUBMODULE_STRATEGY=%s is not none, normal or recursive", strategy)
	}
	if slices.Contains(o.paths, ":(exclude)") {
		return o, job.Failf(job.ScriptFailure, "GIT_SUBMODULE_PATHS has a lone :(exclude); write the path right after it, with no space")
	}
	return o, nil
}

func word(variables job.Variables, key string) string {
	return strings.ToLower(strings.TrimSpace(variables.Get(key)))
}

func readFlags(j jobenv.Job, key string, fallback ...string) []string {
	switch word(j.Variables, key) {
	case "":
		return fallback
	case "none":
		return nil
	}
	return strings.Fields(j.Variables.Get(key))
}

// validate keeps what git would take for an option off its command line.
func validate(wanted job.Git) error {
	switch {
	case wanted.RepoURL == "":
		return job.Failf(job.SystemFailure, "the job names no repository; set GIT_STRATEGY=none if it needs no sources")
	case wanted.SHA == "" || strings.Trim(wanted.SHA, "0123456789abcdefABCDEF") != "":
		return job.Failf(job.SystemFailure, "GitLab gave %.80q as the job's commit, which is no commit id", wanted.SHA)
	case slices.ContainsFunc(wanted.Refspecs, func(refspec string) bool { return strings.HasPrefix(refspec, "-") }):
		return job.Failf(job.SystemFailure, "GitLab gave a refspec that starts with \"-\": %.200q", wanted.Refspecs)
	}
	return nil
}
