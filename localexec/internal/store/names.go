package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
)

var unsafeInName = regexp.MustCompile(`[^\pL\pN_.]+`)

// Stem is a name as a file can have it. Several names may have one stem.
func Stem(name string) string {
	const longest = 100
	stem := unsafeInName.ReplaceAllString(name, "-")
	if stem = strings.Trim(strings.ToValidUTF8(stem[:min(len(stem), longest)], ""), "-."); stem == "" {
		return "job"
	}
	return stem
}

// FileName gives a job a name for its files that no other has, in any letter case. The
// job keeps it in later runs, whatever other jobs come and go.
func (f *Folder) FileName(job string) (string, error) {
	stem := Stem(job)
	for name, n := stem, 2; ; name, n = fmt.Sprintf("%s-%d", stem, n), n+1 {
		record := path.Join(owners, strings.ToLower(name))
		file, err := f.root.OpenFile(record, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
		if err == nil {
			_, err = file.WriteString(job)
			return name, errors.Join(err, file.Close())
		}
		if !errors.Is(err, fs.ErrExist) {
			return "", err
		}
		if owner, err := f.root.ReadFile(record); err != nil || string(owner) == job {
			return name, err
		}
	}
}
