package commands

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/localexec"
	"github.com/podrunner/gitlab-runner/localexec/pipeline"
)

// execJobNames returns the arguments that are no options, and applies the options that stand among them.
func execJobNames(c *cli.Context) (names []string, err error) {
	late := flag.NewFlagSet("exec", flag.ContinueOnError)
	late.SetOutput(io.Discard)
	for _, option := range c.Command.Flags {
		define := late.Func
		if _, isBool := option.(*cli.BoolFlag); isBool {
			define = late.BoolFunc
		}
		for _, name := range option.Names() {
			define(name, "", func(value string) error { return c.Set(option.Names()[0], value) })
		}
	}
	for rest := c.Args().Slice(); len(rest) > 0; rest = late.Args() {
		names = append(names, rest[0])
		if err := late.Parse(rest[1:]); err != nil {
			return nil, execOptionError(err)
		}
	}
	return names, nil
}

// oldExecOptions says what stands for the options of the exec that GitLab Runner had until 17.0.
var oldExecOptions = map[string]string{
	"env": "--var NAME=VALUE", "cicd-config-file": "--file", "timeout": "timeout in the job",
	"docker-": "--config for the pod's settings", "kubernetes-": "--config, --context or --namespace",
}

func execOptionError(err error) error {
	name, unknown := strings.CutPrefix(err.Error(), "flag provided but not defined: -")
	for old, advice := range oldExecOptions {
		if unknown && (name == old || strings.HasSuffix(old, "-") && strings.HasPrefix(name, old)) {
			return fmt.Errorf("there is no --%s: type gitlab-runner exec JOB, and use %s", name, advice)
		}
	}
	return err
}

func execRequest(c *cli.Context) (request localexec.Request, err error) {
	jobs, err := execJobNames(c)
	if err != nil {
		return request, err
	}
	request = localexec.Request{
		File: c.String("file"), Branch: c.String("branch"), Tag: c.String("tag"), Source: c.String("source"), Inputs: map[string]string{},
		Token: strings.TrimSpace(os.Getenv("GITLAB_TOKEN")), TokenHost: strings.TrimSpace(os.Getenv("GITLAB_HOST")),
		Untracked: c.Bool("untracked"), SkipMissingIncludes: c.Bool("skip-missing-includes"),
		Choice: pipeline.Choice{Jobs: jobs, Stages: c.StringSlice("stage"), Play: c.StringSlice("play"), Skip: c.StringSlice("skip"), NoNeeds: c.Bool("no-needs")},
	}
	switch {
	case request.Branch != "" && request.Tag != "":
		return request, errors.New("give --branch or --tag, not both")
	case !slices.Contains(pipeline.Sources(), request.Source):
		return request, fmt.Errorf("--source %q is none of %s", request.Source, strings.Join(pipeline.Sources(), ", "))
	case request.Tag != "" && request.Source == pipeline.MergeRequest:
		return request, errors.New("a merge request has no --tag")
	case c.Bool("json") && !c.Bool("list"):
		return request, errors.New("--json goes with --list")
	case c.Bool("all") && !c.Bool("list"):
		return request, errors.New("--all goes with --list")
	case c.Bool("preview") && c.Bool("list"):
		return request, errors.New("give --list or --preview, not both")
	case request.NoNeeds && len(request.Jobs)+len(request.Stages) == 0:
		return request, errors.New("--no-needs goes with a job's name, or with --stage")
	}
	for _, input := range c.StringSlice("input") {
		name, value, ok := strings.Cut(input, "=")
		if !ok {
			return request, fmt.Errorf("write --input %s as NAME=VALUE", input)
		}
		request.Inputs[name] = value
	}
	if err := errors.Join(addExecVariables(&request, c.StringSlice("var")), addExecFiles(&request, c.StringSlice("file-var"))); err != nil {
		return request, err
	}
	request.Home, _ = os.UserHomeDir()
	request.Dir, err = os.Getwd()
	return request, err
}

var execVariableName = regexp.MustCompile(`^\w+$`)

func addExecVariables(request *localexec.Request, assignments []string) error {
	for i, assignment := range assignments {
		key, value, given := strings.Cut(assignment, "=")
		if !execVariableName.MatchString(key) {
			return fmt.Errorf("--var number %d is not NAME=VALUE with a name of letters, digits and _", i+1)
		}
		if given {
			request.Variables = append(request.Variables, job.Variable{Key: key, Value: value})
			continue
		}
		secret, ok := os.LookupEnv(key)
		if !ok {
			return fmt.Errorf("--var %s has no value, and the environment has no %[1]s", key)
		}
		// The last --var of a name wins, whichever form it has.
		request.Variables = slices.DeleteFunc(request.Variables, func(v job.Variable) bool { return v.Key == key })
		request.Secrets = append(request.Secrets, job.Variable{Key: key, Value: secret, Masked: true, Raw: true})
	}
	return nil
}

func addExecFiles(request *localexec.Request, assignments []string) error {
	for i, assignment := range assignments {
		key, path, _ := strings.Cut(assignment, "=")
		if !execVariableName.MatchString(key) || path == "" {
			return fmt.Errorf("--file-var number %d is not NAME=PATH with a name of letters, digits and _", i+1)
		}
		// A shell leaves the ~ after NAME= alone.
		if inHome, ok := strings.CutPrefix(path, "~/"); ok {
			path = filepath.Join(os.Getenv("HOME"), inHome)
		}
		variable, err := localexec.FileVariable(key, path)
		if problem, ok := errors.AsType[*fs.PathError](err); ok {
			// What was given for a path may be the secret itself.
			err = problem.Err
		}
		if err != nil {
			return fmt.Errorf("--file-var %s: cannot read its file: %w", key, err)
		}
		request.Secrets = append(request.Secrets, variable)
	}
	return nil
}
