package cache

import (
	"archive/zip"
	"os"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestALargeCacheIsPackedWithZstd(t *testing.T) {
	for name, c := range map[string]struct {
		size   int64
		format string
		want   uint16
	}{
		"small":         {1 << 20, "", zip.Deflate},
		"large":         {64 << 20, "", zstd.ZipMethodWinZip},
		"large, as zip": {64 << 20, "zip", zip.Deflate},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			j := onVolume(t, dir, deps("main"), "CACHE_COMPRESSION_FORMAT="+c.format).Write("deps/a", "")
			require.NoError(t, os.Truncate(j.Plan.ProjectDir+"/deps/a", c.size))
			saved(t, j)
			packed, err := zip.OpenReader(dir + "/main/cache.zip")
			require.NoError(t, err)
			defer packed.Close()
			assert.Equal(t, c.want, packed.File[len(packed.File)-1].Method)
		})
	}
}
