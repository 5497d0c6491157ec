//go:build linux

package git

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/podrunner/gitlab-runner/helpers/internal/projectfiles"
	"github.com/podrunner/gitlab-runner/helpers/workspace"
)

// kept is what a workspace holds of earlier jobs' sources. The repository is always a new one, which gets
// only their objects. The work tree gets their unchanged files, with the index that the helper's git wrote for them.
type kept struct {
	*Sources
	objects, files *workspace.Part
	// settings is a hash of those of git that decide what a checkout writes. It is empty if programs do.
	settings string
	// choosesTags means that the job says which tags to fetch.
	choosesTags bool
	note        objectsNote
	// reused means that the repository has been given something.
	reused bool
}

// createKept is create for a job with a workspace. It is false if that has nothing to do with these sources.
func (s *Sources) createKept(ctx context.Context, fresh bool) (done bool, err error) {
	if s.Workspace == nil {
		return false, nil
	}
	if why := s.whyNotKept(fresh); why != "" {
		s.missed(why)
		return false, nil
	}
	k := &kept{Sources: s, objects: s.Workspace.Claim(workspace.Objects), files: s.Workspace.Claim(workspace.Checkout)}
	defer k.objects.Release()
	defer k.files.Release()
	if k.objects == nil || k.files == nil {
		return false, nil
	}
	if err = k.create(ctx); err != nil && k.reused && ctx.Err() == nil && freshStartMayHelp(err) {
		s.missed(fmt.Sprintf("git could not use what it held (%v)", err))
		k.objects.Forget()
		k.files.Forget()
		if err = s.Wipe(); err == nil {
			err = k.create(ctx)
		}
	}
	if err != nil {
		return true, err
	}
	if !s.checkout {
		return true, s.checkOut(ctx, false)
	}
	return true, s.updateSubmodules(ctx, false)
}

func (s *Sources) missed(why string) {
	s.Log.Printf("The workspace saves no fetch: %s.", why)
	s.Workspace.Missed(why)
}

// plainFetchFlags ask for the same refs and history, whatever the repository has.
var plainFetchFlags = []string{
	"--prune", "-p", "--no-prune", "--quiet", "-q", "--verbose", "-v", "--progress", "--no-progress",
	"--force", "-f", "--tags", "-t", "--no-tags", "-n", "--update-head-ok", "--no-auto-gc", "--no-auto-maintenance",
}

// whyNotKept is empty if the result with kept objects and files is known to be that without them.
func (s *Sources) whyNotKept(fresh bool) string {
	switch {
	case s.strategy != strategyFetch:
		return "GIT_STRATEGY is not fetch"
	case !fresh || s.template() != "":
		return "a hook or another container has prepared the project folder"
	}
	for _, flag := range s.fetchFlags {
		if strings.HasPrefix(flag, "-") && !slices.Contains(plainFetchFlags, flag) && !strings.HasPrefix(flag, "--filter=") {
			return "GIT_FETCH_EXTRA_FLAGS has " + flag
		}
	}
	for _, key := range []string{"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_ATTR_SOURCE"} {
		if s.env.get(key) != "" {
			return key + " is set"
		}
	}
	return ""
}

func (k *kept) create(ctx context.Context) error {
	if err := k.begin(ctx, k.initialize); err != nil {
		return err
	}
	if err := k.readSettings(ctx); err != nil {
		return err
	}
	// The fetch mostly waits for the server, and has no use for the work tree.
	var placing errgroup.Group
	var found placedFiles
	if k.checkout {
		beside := *k.Sources
		beside.Log = k.Log.Fork()
		placing.Go(func() (err error) {
			found, err = (&kept{Sources: &beside, files: k.files, settings: k.settings}).placeFiles(ctx)
			return err
		})
	}
	saved, err := k.fetchRest(ctx)
	err = cmp.Or(err, placing.Wait())
	if k.reused = k.reused || found.some; err == nil && k.checkout {
		err = k.checkOutRest(ctx, found)
	}
	if err != nil {
		return err
	}
	if saved > 0 {
		k.Workspace.Used(saved)
	}
	k.warnIfNotKept("repository", k.keepObjects(ctx))
	return context.Cause(ctx)
}

func (k *kept) warnIfNotKept(what string, err error) {
	if err != nil {
		k.Log.Warnf("The workspace does not keep the %s: %v", what, err)
	}
}

func (k *kept) readSettings(ctx context.Context) error {
	config, err := k.ask(ctx, "config", "--list", "-z")
	home := k.env.get("HOME")
	var attributes []string
	for _, path := range []string{"/etc/gitattributes", home + "/.config/git/attributes", k.env.get("XDG_CONFIG_HOME") + "/git/attributes"} {
		text, _ := readFile(path)
		attributes = append(attributes, text)
	}
	k.settings = ""
	if deciding, known := decidingSettings(config); known {
		k.settings = hash(fmt.Sprintf("%q %q %q %t", deciding, attributes, k.folders, k.skipLFS))
	}
	k.choosesTags = strings.Contains(config, "remote.origin.tagopt\n") ||
		slices.ContainsFunc(k.fetchFlags, func(flag string) bool { return slices.Contains([]string{"--tags", "-t", "--no-tags", "-n"}, flag) })
	return err
}

// decidingSettings picks from `git config --list -z` what decides the files of a checkout. It is false if more than the settings do.
func decidingSettings(config string) (deciding []string, known bool) {
	for setting := range strings.SplitSeq(config, "\x00") {
		key, _, _ := strings.Cut(setting, "\n")
		switch section, _, _ := strings.Cut(key, "."); {
		case section == "filter" && !strings.HasPrefix(key, "filter.lfs."), section == "attr",
			slices.Contains([]string{"core.attributesfile", "core.hookspath", "core.fsmonitor", "core.splitindex", "core.ignorestat"}, key):
			return nil, false
		case key == "core.sshcommand" || key == "core.askpass":
		case section == "core" || section == "index" || section == "feature":
			deciding = append(deciding, setting)
		}
	}
	return deciding, true
}

func hash(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

// checkOutRest has git write only the files that the workspace lacks.
func (k *kept) checkOutRest(ctx context.Context, found placedFiles) error {
	if err := k.writeCommit(ctx); err != nil {
		return err
	}
	names, attributes, err := k.listIndex(ctx)
	// Git does not write a file again because its attributes have changed, though they may convert it.
	if err == nil && found.some && attributes != found.attributes {
		if err = k.emptyWorkTree(); err == nil {
			err = k.writeCommit(ctx)
		}
	}
	if err != nil {
		return err
	}
	// This comes before the pull, which gives a service time to change files. The next job's git puts the pointers back.
	if k.settings != "" {
		k.warnIfNotKept("checkout", k.keepFiles(names, attributes))
	}
	return k.pullLFS(ctx, ".")
}

func (k *kept) keepFiles(names map[string]bool, attributes string) error {
	index, err := os.Open(k.index())
	if err != nil {
		return err
	}
	defer index.Close()
	content, err := projectfiles.Content(index)
	if err != nil {
		return err
	}
	takes := func(path string) bool { return names[path] || strings.HasSuffix(path, "/") && path != ".git/" }
	return k.files.Adopt(workspace.Choice{Takes: takes, Count: len(names)}, k.settings+" "+attributes, content)
}

// placedFiles is what the work tree has got from the workspace.
type placedFiles struct {
	some bool
	// attributes is the hash of those under which the files were written.
	attributes string
}

func (k *kept) placeFiles(ctx context.Context) (placedFiles, error) {
	settings, attributes, _ := strings.Cut(k.files.Note(), " ")
	if some, _ := k.files.Verified(); !some || settings != k.settings || settings == "" {
		k.files.Forget()
		return placedFiles{}, nil
	}
	found := placedFiles{true, attributes}
	if err := k.files.PlaceVerified(); err != nil {
		return found, err
	}
	kept, err := k.files.Attachment()
	if err != nil {
		return found, err
	}
	defer kept.Close()
	index, err := os.Create(k.index())
	if err != nil {
		return found, err
	}
	_, err = io.Copy(index, kept)
	if err := errors.Join(err, index.Close()); err != nil {
		return found, err
	}
	return found, k.refreshIndex(ctx)
}
