package wire

import (
	"bytes"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/test/golden"
)

func assertRoundTrip[Message Command | Report](t *testing.T, path string) {
	line, err := os.ReadFile(path)
	require.NoError(t, err)
	stream := bytes.NewBufferString(string(line))
	control := NewControl[Message, Message](stream)
	message, err := control.Receive()
	require.NoError(t, err)
	require.NoError(t, control.Send(message))
	assert.JSONEq(t, string(line), stream.String())
}

// The helpers of running jobs speak these lines, so they never change.
func TestEachFormatIsSpokenWhole(t *testing.T) {
	for version := OldestVersion; version <= Version; version++ {
		assertRoundTrip[Command](t, fmt.Sprintf("testdata/command-%d.json", version))
		assertRoundTrip[Report](t, fmt.Sprintf("testdata/report-%d.json", version))
	}
}

func TestEveryFieldIsInAGoldenFile(t *testing.T) {
	golden.Whole[Command](t, "testdata/command-full.json")
	golden.Whole[Report](t, "testdata/report-full.json")
}
