package wire

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func assertRoundTrip[Message Command | Report](t *testing.T, line string) {
	stream := bytes.NewBufferString(line + "\n")
	control := NewControl[Message, Message](stream)
	message, err := control.Receive()
	require.NoError(t, err)
	require.NoError(t, control.Send(message))
	assert.JSONEq(t, line, stream.String())
}

// The helpers of running jobs speak these lines, so they never change.
func TestFormatOneIsSpokenWhole(t *testing.T) {
	const failure = `{"reason":"script_failure","message":"m","exit_code":1,"symptom":"out_of_memory"}`
	assertRoundTrip[Command](t, `{"hello":{"epoch":1,"offset":2,"unsent":"YQ==","remaining":3},"plan":"Yg==","start":true,`+
		`"say":{"text":"t","warning":true,"once":"o"},"build_ended":true,"cancel":true,"abort":`+failure+`,"seal":{"failure":null},"release":true}`)
	assertRoundTrip[Report](t, `{"refused":true,"needs_plan":true,"stage":"s","log_end":4,`+
		`"result":{"failure":`+failure+`,"disrupted":true,"sealed":true}}`)
}
