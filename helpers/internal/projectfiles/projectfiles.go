// Package projectfiles packs and unpacks a job's project folder as the job's
// variables say, and tells the job's log about it.
package projectfiles

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/podrunner/gitlab-runner/common/joblog"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/helpers/archive"
	"github.com/podrunner/gitlab-runner/helpers/internal/filemodes"
	"github.com/podrunner/gitlab-runner/helpers/jobenv"
)

const (
	maxWorkers = 64
	// maxWarnings keeps a folder full of sockets from filling the log.
	maxWarnings = 50
)

var levels = map[string]archive.Level{
	"fastest": archive.Fastest, "fast": archive.Fast, "": archive.Default, "default": archive.Default,
	"slow": archive.Slow, "slowest": archive.Slowest,
}

// Select finds the files that rules name, once variables are expanded in them.
func Select(ctx context.Context, j jobenv.Job, rules archive.Rules) ([]*archive.File, error) {
	expanded := archive.Rules{Untracked: rules.Untracked, Private: slices.Concat([]string{"/proc", j.Home}, j.Private)}
	for _, text := range rules.Paths {
		expanded.Paths = append(expanded.Paths, Expand(j, text))
	}
	for _, text := range rules.Exclude {
		pattern, err := expandExclude(j, text)
		if err != nil {
			return nil, err
		}
		expanded.Exclude = append(expanded.Exclude, pattern)
	}
	selection, err := archive.Select(ctx, j.Plan.ProjectDir, expanded)
	for _, note := range selection.Notes {
		j.Log.Printf("%s", note)
	}
	Warn(j, selection.Warnings)
	return selection.Files, err
}

// Find is Select without its lines in the log.
func Find(ctx context.Context, j jobenv.Job, rules archive.Rules) ([]*archive.File, error) {
	j.Log = joblog.New(io.Discard, plan.Log{}).Stream(joblog.Job)
	return Select(ctx, j, rules)
}

// Options reads how the job wants its files packed. levelKey names the variable with the level.
func Options(j jobenv.Job, format archive.Format, levelKey string) archive.Options {
	text := j.Variables.Get(levelKey)
	level, known := levels[strings.ToLower(strings.TrimSpace(text))]
	if !known {
		j.Log.Warnf("%s is ignored: %q is not one of fastest, fast, default, slow and slowest", levelKey, text)
	}
	jobenv.Unneeded(j, "FASTZIP_ARCHIVER_BUFFER_SIZE")
	workers := jobenv.Number(j, "FASTZIP_ARCHIVER_CONCURRENCY", 0, 0, maxWorkers)
	return archive.Options{Format: format, Level: level, Workers: int(workers)}
}

// ExtractOptions reads how the job wants archives unpacked.
func ExtractOptions(j jobenv.Job) archive.ExtractOptions {
	return archive.ExtractOptions{Workers: int(jobenv.Number(j, "FASTZIP_EXTRACTOR_CONCURRENCY", 0, 0, maxWorkers))}
}

// Warn writes the first of the warnings, and counts the rest.
func Warn(j jobenv.Job, warnings []string) {
	for _, warning := range warnings[:min(len(warnings), maxWarnings)] {
		j.Log.Warnf("%s", warning)
	}
	if more := len(warnings) - maxWarnings; more > 0 {
		j.Log.Warnf("%d more warnings are not shown", more)
	}
}

// TempDir makes a folder for the stage's own files. It is the helper's, because
// the job may fill the builds volume, and /tmp may be missing, read-only or small.
func TempDir(j jobenv.Job) (string, error) {
	dir := j.Home
	if chosen := j.Variables.Get("ARCHIVER_STAGING_DIR"); filepath.IsAbs(chosen) {
		dir = chosen
	} else if chosen != "" {
		dir = filepath.Join(j.Plan.ProjectDir, chosen)
	}
	if err := filemodes.MakeShared(dir); err != nil {
		return "", noStaging(err)
	}
	return dir, nil
}

// Scratch makes a file that has no name, so it is gone once it is closed, however the helper ends.
func Scratch(j jobenv.Job) (*os.File, error) {
	dir, err := TempDir(j)
	if err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(dir, ".archive-")
	if err != nil {
		return nil, noStaging(err)
	}
	if err := os.Remove(file.Name()); err != nil {
		file.Close()
		return nil, noStaging(err)
	}
	return file, nil
}

// ExplainFull adds the cure to an error in writing a Scratch file, if its volume is full.
func ExplainFull(err error) error {
	if errors.Is(err, syscall.ENOSPC) {
		return noStaging(err)
	}
	return err
}

// NoRoom reports whether an error comes of a volume that is full.
func NoRoom(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }

func noStaging(err error) error {
	return fmt.Errorf("there is no place for the archive (%w): point ARCHIVER_STAGING_DIR at a writable volume with room for it", err)
}

// Content gives all of a file, wherever its position is.
func Content(file *os.File) (*io.SectionReader, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	return io.NewSectionReader(file, 0, info.Size()), nil
}
