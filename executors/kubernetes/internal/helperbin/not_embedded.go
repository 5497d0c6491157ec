//go:build !embedhelper

package helperbin

import "io/fs"

var embedded fs.FS
