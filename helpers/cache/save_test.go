package cache

import (
	"archive/zip"
	"os"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/helpers/archive"
)

func TestTheFormatGoesBySize(t *testing.T) {
	for name, c := range map[string]struct {
		size          int64
		levelIsChosen bool
		given, want   archive.Options
	}{
		"small":             {size: 32<<20 - 1, want: archive.Options{Format: archive.Zip}},
		"large":             {size: 32 << 20, want: archive.Options{Format: archive.ZipZstd, Level: archive.Fast}},
		"large, with level": {size: 32 << 20, levelIsChosen: true, want: archive.Options{Format: archive.ZipZstd}},
		"large, as zip":     {size: 32 << 20, given: archive.Options{Format: archive.Zip}, want: archive.Options{Format: archive.Zip}},
	} {
		assert.Equal(t, c.want, withFormat(c.given, c.levelIsChosen, []*archive.File{{Size: c.size}, {Size: c.size}}), name)
	}
}

func TestALargeCacheIsPackedWithZstd(t *testing.T) {
	dir := t.TempDir()
	j := onVolume(t, dir, deps("main")).Write("deps/a", "")
	require.NoError(t, os.Truncate(j.Plan.ProjectDir+"/deps/a", 64<<20))
	saved(t, j)
	packed, err := zip.OpenReader(dir + "/main/cache.zip")
	require.NoError(t, err)
	defer packed.Close()
	assert.EqualValues(t, zstd.ZipMethodWinZip, packed.File[len(packed.File)-1].Method)
}
