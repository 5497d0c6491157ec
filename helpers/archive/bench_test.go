package archive

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/test/programs"
)

// The benchmarks pack in a process of its own, as `zip -r` does, so that its peak memory can be read.
const childVariable = "ARCHIVE_BENCHMARK_CHILD"

func BenchmarkZip50000SmallFiles(b *testing.B) {
	dir, text := b.TempDir(), prose(1, 16<<20)
	for i := range 50_000 {
		size := 200 + i*7919%7800 // 4 KiB on average.
		offset := i * 104729 % (len(text) - size)
		create(b, fmt.Sprintf("%s/modules/%d/%d/%d.js", dir, i/500, i/25, i), node{Content: string(text[offset : offset+size])})
	}
	compareWithZip(b, dir)
}

// Half of each file is text, and half is already compressed.
func BenchmarkZip1GiBOfLargeFiles(b *testing.B) {
	dir, content := b.TempDir(), append(prose(1, 64<<20), noise(1, 64<<20)...)
	for i := range 8 {
		require.NoError(b, os.WriteFile(fmt.Sprintf("%s/%d.bin", dir, i), content, 0o644))
	}
	compareWithZip(b, dir)
}

func compareWithZip(b *testing.B, dir string) {
	self, err := os.Executable()
	require.NoError(b, err)
	out := b.TempDir()
	ours, theirs := filepath.Join(out, "ours.zip"), filepath.Join(out, "theirs.zip")
	var our cost
	for b.Loop() {
		our = measure(b, dir, self, "pack", ours)
	}
	their := measure(b, dir, programs.Zip.Path(b), "-qr", theirs, ".")
	unpacking := measure(b, b.TempDir(), self, "unpack", ours)

	b.ReportMetric(their.wall.Seconds()/our.wall.Seconds(), "x-zip-speed")
	b.ReportMetric(our.cpu.Seconds()/their.cpu.Seconds(), "x-zip-cpu")
	b.ReportMetric(sizeOf(b, ours)/sizeOf(b, theirs), "x-zip-size")
	b.ReportMetric(our.peakMiB, "peak-MiB")
	b.ReportMetric(unpacking.wall.Seconds(), "unpack-s")
	b.ReportMetric(unpacking.peakMiB, "unpack-peak-MiB")
}

type cost struct {
	wall, cpu time.Duration
	peakMiB   float64
}

func measure(b *testing.B, dir string, command ...string) cost {
	cmd := exec.CommandContext(b.Context(), command[0], command[1:]...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), childVariable+"=1")
	start := time.Now()
	output, err := cmd.CombinedOutput()
	require.NoError(b, err, "%s", output)
	c := cost{wall: time.Since(start), cpu: cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()}
	// The child reports its own peak: the one that wait gives includes its parent's.
	if _, status, ok := strings.Cut(string(output), "VmHWM:"); ok {
		_, err := fmt.Sscan(status, &c.peakMiB)
		require.NoError(b, err)
		c.peakMiB /= 1024
	}
	return c
}

func sizeOf(b *testing.B, path string) float64 {
	info, err := os.Stat(path)
	require.NoError(b, err)
	return float64(info.Size())
}

func benchmarkChild(verb, path string) error {
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	if err := map[string]func(dir, path string) error{"pack": packTo, "unpack": unpackFrom}[verb](dir, path); err != nil {
		return err
	}
	status, err := os.ReadFile("/proc/self/status")
	fmt.Printf("%s", status)
	return err
}

func packTo(dir, path string) error {
	selection, err := Select(context.Background(), dir, Rules{Paths: []string{"."}})
	if err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return Write(context.Background(), file, selection.Files, Options{Format: Zip})
}

func unpackFrom(dir, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	_, err = Extract(context.Background(), dir, io.NewSectionReader(file, 0, size), ExtractOptions{})
	return err
}
