package jobenv_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/podrunner/gitlab-runner/featureflags"
	"github.com/podrunner/gitlab-runner/helpers/jobenv"
	"github.com/podrunner/gitlab-runner/test/stagetest"
)

func TestNumber(t *testing.T) {
	for text, want := range map[string]struct {
		number  int64
		warning string
	}{
		"": {3, ""}, "7\r": {7, ""}, "0": {1, "from 1 to 10: using 1"}, "11": {10, "using 10"}, "many": {3, `"many" is not a whole number`},
	} {
		j := stagetest.New(t, "N="+text)
		assert.Equal(t, want.number, jobenv.Number(j.Job, "N", 3, 1, 10), text)
		assert.Contains(t, j.Output(), want.warning)
		assert.Equal(t, want.warning == "", j.Output() == "", text)
	}
}

func TestDuration(t *testing.T) {
	j := stagetest.New(t, "GOOD=2s", "BAD=2", "NEGATIVE=-2s")
	assert.Equal(t, 2*time.Second, jobenv.Duration(j.Job, "GOOD"))
	assert.Zero(t, jobenv.Duration(j.Job, "UNSET"))
	assert.Empty(t, j.Output())
	assert.Zero(t, jobenv.Duration(j.Job, "BAD"))
	assert.Contains(t, j.Output(), `BAD is ignored: "2" is not a duration`)
	assert.Zero(t, jobenv.Duration(j.Job, "NEGATIVE"))
	assert.Contains(t, j.Output(), `NEGATIVE is ignored: "-2s" is not a duration`)
}

func TestOnlyATransferFlagPrefersWhatScriptsSee(t *testing.T) {
	j := stagetest.New(t, "FF_USE_DIRECT_DOWNLOAD=false")
	j.Plan.Flags = map[string]bool{"FF_USE_DIRECT_DOWNLOAD": true, "FF_USE_PARALLEL_CACHE_TRANSFER": true}
	assert.True(t, jobenv.Flag(j.Job, featureflags.UseDirectDownload))
	assert.False(t, jobenv.TransferFlag(j.Job, featureflags.UseDirectDownload))
	assert.True(t, jobenv.TransferFlag(j.Job, featureflags.UseParallelCacheTransfer))
}
