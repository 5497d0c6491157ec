package pod

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/job"
)

// askedHelpers notes each call. Every helper but "broken" gives its own name as the user.
type askedHelpers []string

func (a *askedHelpers) List(helper string) ([]string, error) {
	if *a = append(*a, helper+" list"); helper == "broken" {
		return nil, errors.New("it broke")
	}
	return []string{"a.test", "https://b.test/v1/", "z.test"}, nil
}

func (a *askedHelpers) Get(helper, registry string) (string, string, error) {
	if *a = append(*a, helper+" "+registry); helper == "broken" {
		return "", "", errors.New("it broke")
	}
	return helper, "word", nil
}

func TestCredentialHelpers(t *testing.T) {
	type users = map[string]string
	for name, c := range map[string]struct {
		file, operators, jobs string
		asked                 askedHelpers
		logins                users
		warned                string
	}{
		"a job's, the image's registry first": {
			jobs:  `{"credHelpers": {"a.test": "ecr", "z.test": "gcr"}}`,
			asked: askedHelpers{"gcr z.test", "ecr a.test"}, logins: users{"a.test": "ecr:word", "z.test": "gcr:word"},
		},
		"a job's that is not allowed": {
			jobs:   `{"credsStore": "pass", "credHelpers": {"z.test": "pass"}, "auths": {"z.test": {"username": "job"}}}`,
			logins: users{"z.test": "job:"}, warned: `^DOCKER_AUTH_CONFIG names the credential helper "pass", which is not run: .* allowed_credential_helpers.*$`,
		},
		"the operator's variable": {
			operators: `{"credHelpers": {"z.test": "pass"}}`, asked: askedHelpers{"pass z.test"}, logins: users{"z.test": "pass:word"},
		},
		"credHelpers, then credsStore, then auths": {
			jobs:  `{"credsStore": "ecr", "credHelpers": {"z.test": "gcr", "a.test": ""}, "auths": {"a.test": {"username": "job"}, "b.test": {"username": "job"}}}`,
			asked: askedHelpers{"ecr list", "gcr z.test", "ecr https://b.test/v1/"}, logins: users{"a.test": "job:", "b.test": "ecr:word", "z.test": "gcr:word"},
		},
		"the runner's, for the pod's images alone": {
			file: `{"credsStore": "pass"}`, asked: askedHelpers{"pass list", "pass z.test"}, logins: users{"z.test": "pass:word"},
		},
		"the runner's, for none of them": {file: `{"credHelpers": {"a.test": "pass"}}`, logins: users{}},
		"the variable's auths before the runner's helper": {
			file: `{"credHelpers": {"z.test": "pass"}}`, jobs: `{"auths": {"z.test": {"username": "job"}}}`, logins: users{"z.test": "job:"},
		},
		"the variable's helper before the runner's auths": {
			file: `{"auths": {"a.test": {"username": "runner"}}}`, jobs: `{"credHelpers": {"a.test": "ecr"}}`,
			asked: askedHelpers{"ecr a.test"}, logins: users{"a.test": "ecr:word"},
		},
		"one that fails": {
			file:  `{"credsStore": "broken", "credHelpers": {"z.test": "broken"}, "auths": {"z.test": {"username": "runner"}}}`,
			asked: askedHelpers{"broken list", "broken z.test"}, logins: users{"z.test": "runner:"},
			warned: "credsStore is not used: it broke.\n.*no login for \"z.test\": it broke.$",
		},
	} {
		t.Run(name, func(t *testing.T) {
			var asked askedHelpers
			s := scene{
				runner: fmt.Sprintf("environment = [%q]", "DOCKER_AUTH_CONFIG="+c.operators), kubernetes: `allowed_credential_helpers = ["ecr", "gcr"]`,
				image: job.Image{Name: "z.test/app"}, files: Files{docker: []byte(c.file), Helpers: &asked},
			}
			if c.jobs != "" {
				s.variables = []string{"DOCKER_AUTH_CONFIG=" + c.jobs}
			}

			objects := s.build(t)

			assert.Equal(t, c.asked, asked)
			assert.Equal(t, c.logins, logins(t, objects))
			assert.Len(t, objects.Pod.Spec.ImagePullSecrets, min(len(c.logins), 1))
			if c.warned == "" {
				assert.Empty(t, objects.Warnings)
			} else {
				assert.Regexp(t, c.warned, objects.warned())
			}
		})
	}
}

func TestAJobHasNoSayInTheOperatorsHelpers(t *testing.T) {
	var asked askedHelpers
	objects := scene{
		runner: `environment = ['DOCKER_AUTH_CONFIG={"credsStore": "$STORE"}']`, variables: []string{"STORE=pass"}, files: Files{Helpers: &asked},
	}.build(t)
	assert.Empty(t, asked)
	assert.Contains(t, objects.warned(), "allowed_credential_helpers")
}

func TestAHelperWithAPathFailsTheJob(t *testing.T) {
	var asked askedHelpers
	scene{
		kubernetes: `allowed_credential_helpers = ["../x"]`, variables: []string{`DOCKER_AUTH_CONFIG={"credsStore": "../x"}`}, files: Files{Helpers: &asked},
	}.isRefused(t, `the credential helper "../x", which is a path`)
	assert.Empty(t, asked)
}

func TestATagUnderAJobsHelperIsAlwaysPulled(t *testing.T) {
	objects := scene{
		kubernetes: `allowed_credential_helpers = ["ecr"]`, variables: []string{`DOCKER_AUTH_CONFIG={"credsStore": "ecr"}`},
		image: job.Image{Name: "a.test/app:1"}, files: Files{Helpers: new(askedHelpers)},
	}.build(t)
	assert.Equal(t, corev1.PullAlways, objects.container(BuildContainer).ImagePullPolicy)
}

func TestWarningsAboutHelpersAreBounded(t *testing.T) {
	helpers := map[string]string{}
	for i := range 100 {
		helpers[strconv.Itoa(i)] = strconv.Itoa(i)
	}
	text, err := json.Marshal(dockerConfig{Helpers: helpers})
	require.NoError(t, err)
	objects := scene{variables: []string{"DOCKER_AUTH_CONFIG=" + string(text)}}.build(t)
	assert.Len(t, objects.Warnings, maxHelperWarnings+1)
}
