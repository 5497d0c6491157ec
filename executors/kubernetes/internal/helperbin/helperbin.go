// Package helperbin finds the helper programs that the runner sends to pods.
package helperbin

import (
	"debug/elf"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

const program = "podrunner-helper"

// architectures gives Go's name for what `uname -m` prints.
var architectures = map[string]string{"x86_64": "amd64", "aarch64": "arm64", "arm64": "arm64"}

var machines = map[elf.Machine]string{elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64"}

// Set holds one helper for each of some architectures.
type Set struct {
	files fs.FS
	names map[string]string
}

// Find returns the helpers built into this program, or else those beside it.
func Find() (Set, error) {
	if embedded != nil {
		return Set{embedded, map[string]string{
			"amd64": "embedded/" + program + "-amd64",
			"arm64": "embedded/" + program + "-arm64",
		}}, nil
	}
	self, err := os.Executable()
	if err != nil {
		return Set{}, err
	}
	return findIn(filepath.Dir(self))
}

func findIn(dir string) (Set, error) {
	set := Set{os.DirFS(dir), map[string]string{}}
	var problems []error
	for _, name := range []string{program, program + "-amd64", program + "-arm64"} {
		architecture, err := inspect(filepath.Join(dir, name))
		if err == nil {
			set.names[architecture] = name
		} else if !errors.Is(err, fs.ErrNotExist) {
			problems = append(problems, fmt.Errorf("%s cannot run in a pod: %w", name, err))
		}
	}
	if len(set.names) > 0 {
		return set, nil
	}
	if len(problems) == 0 {
		problems = append(problems, fmt.Errorf("there is no %s beside it", program))
	}
	return Set{}, fmt.Errorf("this runner in %s has no helper built in, and %w: "+
		"build with `make build`, or install both with `CGO_ENABLED=0 go install . ./cmd/podrunner-helper`", dir, problems[0])
}

func inspect(path string) (architecture string, err error) {
	file, err := elf.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return "", errors.New("it is linked dynamically")
	}
	architecture, ok := machines[file.Machine]
	if !ok {
		return "", fmt.Errorf("it is for %s", file.Machine)
	}
	return architecture, nil
}

// Open returns the helper for a node whose `uname -m` prints machine.
func (s Set) Open(machine string) (fs.File, error) {
	name, ok := s.names[architectures[machine]]
	if !ok {
		return nil, fmt.Errorf("this runner has no helper for a %q node: "+
			"keep its pods to other nodes with node_selector, or use a helper_image that holds %s", machine, program)
	}
	return s.files.Open(name)
}
