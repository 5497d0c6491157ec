//go:build linux

package git

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// maxPacks keeps git's lookups quick. Each job adds one or two.
const maxPacks = 24

// joinPacks makes one pack of all but the largest. Unlike git repack it walks no history, which spare
// commits lack, and so it works in a shallow or a partial clone too.
func (s *Sources) joinPacks(ctx context.Context) error {
	dir := filepath.Join(s.gitDir(), "objects", "pack")
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	var packs []string
	for _, entry := range entries {
		if name, isPack := strings.CutSuffix(entry.Name(), ".pack"); isPack {
			packs = append(packs, filepath.Join(dir, name))
		}
	}
	if len(packs) <= maxPacks {
		return nil
	}
	slices.SortFunc(packs, func(a, b string) int { return cmp.Compare(sizeBelow(b+".pack"), sizeBelow(a+".pack")) })
	var objects, sum strings.Builder
	for _, pack := range packs[1:] {
		if err := s.listPack(ctx, pack, &objects); err != nil {
			return err
		}
	}
	if err := s.gitOnce(ctx, strings.NewReader(objects.String()), &sum, []string{"pack-objects", "--quiet", "--window=0", "--delta-base-offset", dir + "/pack"}); err != nil {
		return err
	}
	joined := dir + "/pack-" + strings.TrimSpace(sum.String())
	if exists(packs[0] + ".promisor") {
		if err := os.WriteFile(joined+".promisor", nil, 0o644); err != nil {
			return err
		}
	}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if pack := strings.TrimSuffix(path, filepath.Ext(path)); pack != joined && slices.Contains(packs[1:], pack) {
			err = errors.Join(err, os.Remove(path))
		}
	}
	return err
}

// listPack adds a line for each of a pack's objects.
func (s *Sources) listPack(ctx context.Context, pack string, objects *strings.Builder) error {
	index, err := os.Open(pack + ".idx")
	if err != nil {
		return err
	}
	defer index.Close()
	var listing strings.Builder
	err = s.gitOnce(ctx, index, &listing, []string{"show-index"})
	for line := range strings.Lines(listing.String()) {
		if fields := strings.Fields(line); len(fields) > 1 {
			objects.WriteString(fields[1] + "\n")
		}
	}
	return err
}
