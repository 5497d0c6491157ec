//go:build linux

package supervisor

import (
	"bytes"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// disk is a file that can grow to room bytes.
type disk struct {
	data []byte
	room int
}

func (d *disk) ReadAt(p []byte, offset int64) (int, error) {
	return bytes.NewReader(d.data).ReadAt(p, offset)
}

func (d *disk) WriteAt(p []byte, offset int64) (int, error) {
	fits := min(len(p), d.room-int(offset))
	if d.data = append(d.data[:offset], p[:fits]...); fits < len(p) {
		return fits, syscall.ENOSPC
	}
	return fits, nil
}

func from(t *testing.T, s *spool, offset int64) string {
	var log strings.Builder
	require.NoError(t, s.follow(t.Context(), &log, offset))
	return log.String()
}

func TestBytesThatOnlyGitLabHadAreToldAsMissing(t *testing.T) {
	s := &spool{file: &disk{room: 100}}
	s.setLogPrefix(200, []byte("runner\n"))
	fmt.Fprintln(s, "helper")
	s.seal()
	assert.Equal(t, fmt.Sprintf("%-149s\nrunner\nhelper\n", "WARNING: "+lostNotice), from(t, s, 50))
	assert.Equal(t, "er\n", from(t, s, 211))
	assert.Empty(t, from(t, s, 300))
}
