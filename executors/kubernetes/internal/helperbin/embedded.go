//go:build embedhelper

package helperbin

import (
	"embed"
	"io/fs"
)

//go:embed embedded/podrunner-helper-amd64 embedded/podrunner-helper-arm64
var files embed.FS

var embedded fs.FS = files
