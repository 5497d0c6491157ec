package helperbin

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// executable is the headers of a program with one segment.
func executable(t *testing.T, machine elf.Machine, segment elf.ProgType) []byte {
	header := elf.Header64{
		Ident:   [elf.EI_NIDENT]byte{0x7f, 'E', 'L', 'F', byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)},
		Machine: uint16(machine), Version: uint32(elf.EV_CURRENT), Phoff: 64, Phentsize: 56, Phnum: 1,
	}
	var file bytes.Buffer
	require.NoError(t, binary.Write(&file, binary.LittleEndian, header))
	require.NoError(t, binary.Write(&file, binary.LittleEndian, elf.Prog64{Type: uint32(segment)}))
	return file.Bytes()
}

func TestHelpersBesideTheRunner(t *testing.T) {
	dir := t.TempDir()
	write := func(name string, content []byte) {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	_, err := findIn(dir)
	require.ErrorContains(t, err, "there is no podrunner-helper beside it")

	write(program, executable(t, elf.EM_X86_64, elf.PT_INTERP))
	_, err = findIn(dir)
	require.ErrorContains(t, err, "linked dynamically")

	arm := executable(t, elf.EM_AARCH64, elf.PT_LOAD)
	write(program+"-arm64", arm)
	set, err := findIn(dir)
	require.NoError(t, err)
	file, err := set.Open("aarch64")
	require.NoError(t, err)
	defer file.Close()
	content, err := io.ReadAll(file)
	require.NoError(t, err)
	assert.Equal(t, arm, content)
	_, err = set.Open("x86_64")
	assert.ErrorContains(t, err, `no helper for a "x86_64" node`)
}
