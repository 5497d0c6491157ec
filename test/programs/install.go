package programs

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// Install makes sure that each program can be found. It tells out what it will install
// before it does, and installs nothing unless it has the means to install everything.
func Install(out io.Writer, wanted ...Program) error {
	if len(missing(wanted)) == 0 {
		return nil
	}
	unlock, err := lock()
	if err != nil {
		return err
	}
	defer unlock()

	var debian, conda []string
	var problems []error
	for _, p := range missing(wanted) {
		if obstacle := p.obstacle(); obstacle != "" {
			_, err := p.Find()
			problems = append(problems, fmt.Errorf("%w (%s)", err, obstacle))
		} else if p.conda != "" {
			conda = append(conda, p.conda)
		} else {
			debian = append(debian, p.debian)
		}
	}
	if len(problems) > 0 {
		return errors.Join(problems...)
	}
	for _, command := range announce(out, unique(debian), unique(conda)) {
		cmd := exec.Command(command[0], command[1:]...)
		cmd.Env = append(os.Environ(), "DEBIAN_FRONTEND=noninteractive")
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", strings.Join(command, " "), err, output)
		}
	}
	if left := missing(wanted); len(left) > 0 {
		return fmt.Errorf("still missing after installing their packages: %v; put them on PATH", left)
	}
	return nil
}

// announce says what is about to be installed, and returns the commands that do it.
func announce(out io.Writer, debian, conda []string) (commands [][]string) {
	if len(debian) > 0 {
		fmt.Fprintln(out, "Installing with apt-get:", strings.Join(debian, " "))
		commands = append(commands, []string{"apt-get", "update", "-qq"},
			append([]string{"apt-get", "install", "-y", "-qq", "--no-install-recommends"}, debian...))
	}
	if len(conda) > 0 {
		fmt.Fprintf(out, "Installing from conda-forge, under %s: %s\n", Home(), strings.Join(conda, " "))
	}
	for _, pkg := range conda {
		commands = append(commands,
			[]string{"micromamba", "create", "-y", "-q", "-p", condaPrefix(pkg), "--override-channels", "-c", "conda-forge", pkg})
	}
	return commands
}

// obstacle says why the program cannot be installed here, if it cannot.
func (p Program) obstacle() string {
	installer := "apt-get"
	if p.conda != "" {
		installer = "micromamba"
	}
	if _, err := exec.LookPath(installer); err != nil {
		return "with " + installer + " on PATH, that is done for you"
	}
	if p.debian != "" && os.Geteuid() != 0 {
		return "as root, that is done for you"
	}
	return ""
}

// lock keeps test binaries that run side by side from installing at once.
func lock() (unlock func(), err error) {
	if err := os.MkdirAll(Home(), 0o755); err != nil {
		return nil, err
	}
	file, err := os.Create(filepath.Join(Home(), "install.lock"))
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX); err != nil {
		file.Close()
		return nil, err
	}
	return func() { file.Close() }, nil
}

func missing(wanted []Program) []Program {
	return slices.DeleteFunc(slices.Clone(wanted), func(p Program) bool {
		_, err := p.Find()
		return err == nil
	})
}

func unique(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}
