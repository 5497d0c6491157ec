package cache

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"strings"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/helpers/archive"
	"github.com/podrunner/gitlab-runner/helpers/internal/projectfiles"
	"github.com/podrunner/gitlab-runner/helpers/jobenv"
	"github.com/podrunner/gitlab-runner/helpers/transfer"
	"github.com/podrunner/gitlab-runner/helpers/workspace"
)

const levelVariable = "CACHE_COMPRESSION_LEVEL"

// Save stores the caches that are due for the outcome of the job's scripts.
func Save(ctx context.Context, j jobenv.Job, succeeded bool) {
	s, err := newStore(j)
	if err != nil {
		j.Log.Warnf("No cache is saved: %v", err)
		return
	}
	defer s.close()
	options := projectfiles.Options(j, chosenFormat(j), levelVariable)
	options.Consume = true
	for _, c := range due(j.Plan, succeeded) {
		j.Log.Noticef("Creating cache %s...", c.Key)
		err := withinMemory(ctx, j, func(ctx context.Context) error { return save(ctx, j, s, c, options) })
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			j.Log.Warnf("Failed to create cache: %v", err)
		}
	}
}

func save(ctx context.Context, j jobenv.Job, s store, c job.Cache, options archive.Options) error {
	if _, err := os.Stat(remainsPath(j, c)); err == nil {
		return errors.New("its paths still hold files of a cache that was only partly unpacked")
	}
	files, err := projectfiles.Select(ctx, j, rules(c))
	if err != nil {
		return err
	}
	if len(files) == 0 {
		j.Log.Printf("No files to cache")
		return nil
	}
	if restored, err := os.ReadFile(notePath(j, c)); err == nil && bytes.Equal(restored, archive.Fingerprint(files)) {
		j.Log.Printf("The cache is up to date")
		return nil
	}
	options = withFormat(options, j.Variables.Get(levelVariable) != "", files)
	w, err := s.save(ctx, c.Key, func(w io.Writer) error { return archive.Write(ctx, w, files, options) })
	if err != nil {
		return err
	}
	if w.file != nil {
		defer w.file.Close()
		k := claim(j, c.Key)
		defer k.part.Release()
		k.keep((*workspace.Part).KeepPacked, w.version, io.NewSectionReader(w.file, 0, w.size))
	}
	j.Log.Noticef("Created cache (%s)", transfer.Size(w.size))
	return nil
}

// chosenFormat is empty if the job leaves the choice to withFormat.
func chosenFormat(j jobenv.Job) archive.Format {
	const key = "CACHE_COMPRESSION_FORMAT"
	switch chosen := archive.Format(strings.ToLower(strings.TrimSpace(j.Variables.Get(key)))); chosen {
	case archive.Zip, archive.ZipZstd, archive.TarZstd, "":
		return chosen
	default:
		j.Log.Warnf("%s is ignored: %q is not one of zip, zipzstd and tarzstd", key, chosen)
		return ""
	}
}

// withFormat takes zstd where its speed shows. A small cache stays a zip that any tool can open.
func withFormat(options archive.Options, levelIsChosen bool, files []*archive.File) archive.Options {
	const large = 64 << 20
	var size int64
	for _, f := range files {
		size += f.Size
	}
	switch {
	case options.Format != "":
	case size < large:
		options.Format = archive.Zip
	case levelIsChosen:
		options.Format = archive.ZipZstd
	default:
		// The fast level takes a third less time than the default one, for a twentieth more bytes.
		options.Format, options.Level = archive.ZipZstd, archive.Fast
	}
	return options
}
