//go:build linux

package git

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// earlierRefs holds the commits of earlier jobs during the fetch, so that the server sends only what is new.
const earlierRefs = "refs/podrunner/earlier/"

// setRefsAside leaves the repository at dir with no ref but earlierRefs.
func (s *Sources) setRefsAside(ctx context.Context, dir string) error {
	listing, err := s.ask(ctx, "-C", dir, "for-each-ref", "--format=%(objectname) %(refname)")
	if err != nil {
		return err
	}
	var changes strings.Builder
	kept := map[string]bool{}
	for line := range strings.Lines(listing) {
		object, name, _ := strings.Cut(strings.TrimSpace(line), " ")
		if name != earlierRefs+object {
			fmt.Fprintf(&changes, "delete %s\n", name)
		}
		if !kept[object] {
			kept[object] = true
			fmt.Fprintf(&changes, "update %s%s %[2]s\n", earlierRefs, object)
		}
	}
	return s.updateRefs(ctx, dir, changes.String())
}

// dropEarlierRefs follows the fetch. Git has brought the tags of every commit that it has, and a fresh
// shallow repository has fewer commits: so if there are tips, only the tags in their history stay.
func (s *Sources) dropEarlierRefs(ctx context.Context, dir string, tips []string) error {
	list := []string{"-C", dir, "for-each-ref", "--format=delete %(refname)"}
	changes, err := s.ask(ctx, append(list, earlierRefs)...)
	if err == nil && len(tips) > 0 {
		for _, tip := range tips {
			list = append(list, "--no-merged="+tip)
		}
		var tags string
		tags, err = s.ask(ctx, append(list, "refs/tags/")...)
		changes += tags
	}
	if err != nil {
		return err
	}
	return s.updateRefs(ctx, dir, changes)
}

// tips are the refs that a shallow fetch asks for. There are none if flags or a hook may have asked for more tags.
func (s *Sources) tips() (tips []string) {
	wanted := s.Plan.Sources.Git
	asksForMore := func(flag string) bool {
		return !strings.HasPrefix(flag, "--") && flag != "-q" || strings.HasSuffix(flag, "tags")
	}
	if wanted.Depth <= 0 || slices.ContainsFunc(s.fetchFlags, asksForMore) || len(s.Plan.Sources.Before) > 0 {
		return nil
	}
	for _, refspec := range wanted.Refspecs {
		_, ref, stored := strings.Cut(refspec, ":")
		if !stored || strings.Contains(ref, "*") {
			return nil
		}
		tips = append(tips, ref)
	}
	return tips
}

func (s *Sources) updateRefs(ctx context.Context, dir, changes string) error {
	return s.gitOnce(ctx, strings.NewReader(changes), nil, []string{"-C", dir, "update-ref", "--no-deref", "--stdin"})
}
