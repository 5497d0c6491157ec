// Command manual writes the parts of the docs that follow from the config's types and the feature flags.
//
//	manual DOCS_FOLDER
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/config/internal/keys"
)

// introduction is the part of a page that is not generated.
var introduction = regexp.MustCompile(`(?s)^.*<!-- The rest is generated[^\n]*\n`)

func main() {
	if err := write(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func write(args []string) error {
	if len(args) != 1 {
		return errors.New("usage: manual DOCS_FOLDER")
	}
	files, err := generate(args[0])
	for path, text := range files {
		err = errors.Join(err, os.WriteFile(path, []byte(text), 0o644))
	}
	return err
}

// generate returns what each generated file in dir should hold, by its path.
func generate(dir string) (map[string]string, error) {
	root := keys.Root[config.Config]()
	schema, err := schemaFile(root)
	if err != nil {
		return nil, err
	}
	files := map[string]string{filepath.Join(dir, "config.schema.json"): schema}
	for name, generated := range map[string]string{"reference/configuration.md": keysPage(root), "reference/feature-flags.md": flagsPage()} {
		path := filepath.Join(dir, name)
		old, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		files[path] = string(introduction.Find(old)) + generated
	}
	return files, nil
}
