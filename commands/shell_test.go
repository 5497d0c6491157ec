package commands

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestShellArguments(t *testing.T) {
	for line, want := range map[string]string{"7": "", "#7 --": "", "7 -- ls -- -l": "ls -- -l"} {
		id, command, err := shellArguments(strings.Fields(line))
		assert.NoError(t, err)
		assert.EqualValues(t, 7, id)
		assert.Equal(t, want, strings.Join(command, " "))
	}
	for line, words := range map[string]string{"": "name the job", "build": "not a job's id", "0": "not a job's id", "7 --config c": "put flags before"} {
		_, _, err := shellArguments(strings.Fields(line))
		assert.ErrorContains(t, err, words)
	}
}
