//go:build linux

package stages

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
)

var workspaceSeeds = flag.Uint64("workspace-seeds", 3, "how many histories of a workspace to compare with new pods")

// describeProject prints all that a job is promised, with $1 for the builds folder.
const describeProject = `cd "$1"
find . -mindepth 1 \( -path '*/.git/objects' -o -path '*/.git/modules/*/objects' \) -prune -o -type l -name '*.tmp' -o -printf '%p %M %U:%G %l\n' | sort
find . -name .git -prune -o -type f -links +1 -print -o -type f -exec cksum {} + | sort
cd group/app
grep -v 'path = ' .git/config; sort .git/shallow; cat .git/HEAD .git/info/*; cat .git/logs/HEAD | wc -l
git for-each-ref; git rev-list --all; git rev-parse FETCH_HEAD; git ls-files --stage -v
git status --porcelain --ignored; git archive HEAD | cksum`

// misdeeds are what a job may do to its workspace. $f is a file and $d a folder, of the sources or of a cache.
var misdeeds = []string{
	`cp -p "$f" ../was; tr a-y b-z <../was >"$f"; touch -r ../was "$f"`,
	`echo more >>"$f"`, `rm "$f"`, `touch "$f"`, `chmod 751 "$f"`, `chown 7:7 "$f"`, `ln "$f" "$d/linked"`,
	`cp -p "$f" ../copy; mv ../copy "$f"`, `rm "$f"; mkdir "$f"; touch "$f/in"`, `rm "$f"; mkfifo "$f"`, `mv "$f" ../real; ln -s "$PWD/../real" "$f"`,
	`touch "$d/stray" "$d/ignored.o"`, `mkdir -p "$d/new/deep"`, `rm -r "$d"`, `chmod 500 "$d"`, `chmod g+s "$d"`, `chown 7:7 "$d"`,
	`mv "$d" ../moved; ln -s "$PWD/../moved" "$d"`, `mv "$d" ../moved; mv ../moved "$d"`, `git init -q "$d"`, `chmod -R a+w .`,
	`touch ../beside ../../above; chmod 700 ..`, `mv "$PWD" ../gone; ln -s gone ../app`,
	`git tag planted; git branch planted; git config core.autocrlf true`, `git update-index --assume-unchanged "$f"; echo forged >"$f"`,
	`echo staged >"$f"; git add -f "$f"; git -c user.name=a -c user.email=a@b commit -qm local`, `echo junk >.git/index`, `echo '*' >.git/info/exclude`,
	`git fetch -q --unshallow`, `git rev-parse HEAD >.git/shallow`, `git gc -q --prune=now`, `rm -rf .git`, `touch .git/index.lock .git/objects/pack/*`,
	`for p in .git/objects/pack/*.pack; do chmod u+w $p; cp -p $p ../was; printf xxxx | dd of=$p bs=1 seek=40 conv=notrunc; touch -r ../was $p; done`,
	`git replace -f HEAD HEAD~1`, `git sparse-checkout set docs`,
}

// history is a project and its caches, which change at random between jobs.
type history struct {
	*disk
	random *rand.Rand
	step   int
}

func pick[T string | int](h *history, choices ...T) T { return choices[h.random.IntN(len(choices))] }

func (h *history) names(count int, tops ...string) (names []string) {
	for range count {
		names = append(names, pick(h, tops...)+pick(h, "", "a/", "a/b/", "c/")+pick(h, "one.txt", "two.txt", "three"))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (h *history) changeRepository() {
	git := func(args ...string) { h.gitlab.Git("app", args...) }
	files := map[string]string{}
	for _, name := range h.names(3, "", "src/", "docs/", "deps/") {
		files[name] = fmt.Sprintf("text of step %d\n", h.step)
	}
	switch h.random.IntN(8) {
	case 0:
		files[".gitattributes"] = pick(h, "*.txt eol=crlf\n", "")
	case 1:
		git("rm", "-rq", "--ignore-unmatch", pick(h, "src/a", "docs", "deps"))
	case 2:
		git("tag", "--force", "--annotate", "--message=Tag", pick(h, "v1", "v2"), pick(h, "HEAD", "HEAD~1"))
	case 3:
		git("tag", "--force", pick(h, "v1", "v3"), "HEAD~2")
	case 4:
		git("reset", "--hard", "--quiet", "HEAD~1")
	}
	h.gitlab.Commit("app", files)
}

func (h *history) changeStore() {
	switch key := pick(h, "one", "two"); h.random.IntN(6) {
	case 0:
		h.store.Put(key, nil)
	case 1:
		h.store.Put(key, zipped(h.t, fmt.Sprint("cache of step ", h.step), h.names(6, "deps/", "deps/", "src/", "more/")...))
	}
}

// nextJob gives a function that sets a pod up, with the same choices each time.
func (h *history) nextJob() func(p *pod, policy string) {
	variables := []string{
		"FF_DISABLE_UMASK_FOR_KUBERNETES_EXECUTOR=" + pick(h, "true", "true", "true", "false"),
		"CACHE_COMPRESSION_FORMAT=" + pick(h, "zip", "tarzstd"),
		pick(h, "A=", "A=", "A=", "A=", "A=", "A=", "PODRUNNER_SPARSE_PATHS=src/a", "GIT_FETCH_EXTRA_FLAGS=--tags -q", "GIT_CHECKOUT=false"),
	}
	depth, keys := pick(h, 2, 2, 2, 1, 3, 0), pick(h, "one", "one", "one two", "two one", "")
	artifact := zipped(h.t, "artifact", h.names(2, "src/", "deps/", "out/")...)
	return func(p *pod, policy string) {
		p.set(variables...).needs(artifact).Plan.Sources.Git.Depth = depth
		for key := range strings.FieldsSeq(keys) {
			p.withCache(h.store, job.Cache{Key: key, FallbackKeys: []string{"two"}, Paths: []string{"deps"}, Policy: policy})
		}
	}
}

func (h *history) misbehave() (script []string) {
	for range h.random.IntN(5) {
		choose := func(kind string) string {
			return fmt.Sprintf(`$(find . -mindepth 1 -name .git -prune -o -type %s -print | sort | awk '{a[NR]=$0} END {print NR ? a[%d%%NR+1] : "none"}')`, kind, h.random.IntN(1000))
		}
		script = append(script, fmt.Sprintf(`(set +e; export GIT_CEILING_DIRECTORIES="${PWD%%/*}"; f=%s d=%s; %s; true) >/dev/null 2>&1`, choose("f"), choose("d"), pick(h, misdeeds...)))
	}
	return script
}

// look puts a line in front of the script that describes the project, and gives that description once the job has passed.
func look(p *pod) string {
	seen := filepath.Join(p.t.TempDir(), "seen")
	require.NoError(p.t, os.WriteFile(seen+".sh", []byte(describeProject), 0o600))
	p.Plan.Steps[0].Script = append([]string{fmt.Sprintf("sh %s.sh ../.. >%[1]s 2>&1", seen)}, p.Plan.Steps[0].Script...)
	require.Nil(p.t, p.play())
	text, err := os.ReadFile(seen)
	require.NoError(p.t, err)
	return string(text)
}

func TestAWorkspaceGivesWhatANewPodWould(t *testing.T) {
	t.Parallel()
	for seed := range *workspaceSeeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			h := &history{disk: newDisk(t), random: rand.New(rand.NewPCG(seed, 0))}
			filter := []string{"none", "none", "blob:none"}[seed%3]
			require.NoError(t, os.Symlink("src/tracked", h.gitlab.Dir("app")+"/link"))
			h.gitlab.Commit("app", map[string]string{".gitignore": "*.o\n", "src/tracked": "tracked\n", "deps/one.txt": "tracked\n"})
			h.gitlab.Git("app", "add", "link")
			for range 3 {
				h.gitlab.Commit("app", nil)
			}
			h.store.Put("one", zipped(t, "cached", h.names(8, "deps/")...))
			warm := 0
			for h.step = range 6 {
				h.changeRepository()
				h.changeStore()
				setUp := h.nextJob()
				fresh, used := newPodOf(t, h.gitlab, t.TempDir()).withCheckout(), h.pod(h.misbehave()...)
				fresh.Plan.TempVolume = t.TempDir()
				setUp(fresh.set("PODRUNNER_GIT_FILTER="+filter), "pull")
				setUp(used.set("PODRUNNER_GIT_FILTER="+filter), pick(h, "pull", "pull", "pull-push"))
				require.Equal(t, look(fresh), look(used.pod), "step %d", h.step)
				require.NotRegexp(t, "could not use|does not keep", used.text())
				if used.usage.Workspace.Found == job.WorkspaceWarm {
					warm++
				}
			}
			assert.Positive(t, warm, "a workspace that keeps nothing would pass too")
		})
	}
}
