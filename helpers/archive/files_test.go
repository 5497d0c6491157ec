package archive

import (
	"bytes"
	"io"
	"io/fs"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/sys/unix"
)

func TestMain(m *testing.M) {
	syscall.Umask(0o022) // As in the helper.
	if os.Getenv(childVariable) != "" {
		if err := benchmarkChild(os.Args[1], os.Args[2]); err != nil {
			log.Fatal(err)
		}
		return
	}
	goleak.VerifyTestMain(m)
}

// node is what must survive of a file.
type node struct {
	Kind       fs.FileMode
	Content    string
	Executable bool
	Modified   int64
}

// makeFiles makes files from specs: "folder/", "link -> target", or a file that holds its own name.
func makeFiles(t testing.TB, specs ...string) string {
	t.Helper()
	dir := t.TempDir()
	for _, spec := range specs {
		name, target, isLink := strings.Cut(spec, " -> ")
		n := node{Content: name}
		if isLink {
			n = node{Kind: fs.ModeSymlink, Content: target}
		} else if strings.HasSuffix(name, "/") {
			n = node{Kind: fs.ModeDir}
		}
		create(t, filepath.Join(dir, name), n)
	}
	return dir
}

func create(t require.TestingT, path string, n node) {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	switch {
	case n.Kind == fs.ModeDir:
		require.NoError(t, os.MkdirAll(path, 0o755))
	case n.Kind == fs.ModeSymlink:
		require.NoError(t, os.Symlink(n.Content, path))
	case n.Executable:
		require.NoError(t, os.WriteFile(path, []byte(n.Content), 0o700))
	default:
		require.NoError(t, os.WriteFile(path, []byte(n.Content), 0o644))
	}
	if n.Modified != 0 {
		at := unix.NsecToTimeval(time.Unix(n.Modified, 0).UnixNano())
		require.NoError(t, unix.Lutimes(path, []unix.Timeval{at, at}))
	}
}

// survey reads a folder back without the package's help.
func survey(t require.TestingT, dir string) map[string]node {
	nodes := map[string]node{}
	require.NoError(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == dir {
			return err
		}
		n := node{Kind: info.Mode().Type(), Modified: info.ModTime().Unix()}
		if n.Kind == fs.ModeSymlink {
			n.Content, err = os.Readlink(path)
		} else if n.Kind.IsRegular() {
			var content []byte
			content, err = os.ReadFile(path)
			n.Content, n.Executable = string(content), info.Mode()&0o100 != 0
		}
		nodes[path[len(dir)+1:]] = n
		return err
	}))
	return nodes
}

// prose gives text that compresses about as well as source code does.
func prose(seed uint64, size int) []byte {
	random := rand.New(rand.NewPCG(seed, 1))
	text := make([]byte, 0, size+16)
	for len(text) < size {
		word := rand.NewPCG(uint64(random.ExpFloat64()*random.ExpFloat64()*150), 2).Uint64()
		for range 2 + word%9 {
			text, word = append(text, byte('a'+word%26)), word/26
		}
		text = append(text, " \n"[random.IntN(8)/7])
	}
	return text[:size]
}

func noise(seed uint64, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(data)
	return data
}

func everything(t testing.TB, dir string) []*File {
	t.Helper()
	selection, err := Select(t.Context(), dir, Rules{Paths: []string{"."}})
	require.NoError(t, err)
	return selection.Files
}

func pack(t testing.TB, dir string, options Options) []byte {
	t.Helper()
	var packed bytes.Buffer
	require.NoError(t, Write(t.Context(), &packed, everything(t, dir), options))
	return packed.Bytes()
}

func unpack(t testing.TB, dir string, packed []byte) (Extraction, error) {
	return Extract(t.Context(), dir, io.NewSectionReader(bytes.NewReader(packed), 0, int64(len(packed))), ExtractOptions{Workers: 3})
}
