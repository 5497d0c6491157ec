package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"

	"github.com/podrunner/gitlab-runner/common/atomicfile"
	"github.com/podrunner/gitlab-runner/common/config/internal/tomldoc"
)

// Every edit is atomic, leaves the file with mode 0600, and changes only the
// lines that it is about.

// Append adds an entry to a config, which need not exist yet.
func Append(path string, draft *Draft) error {
	return edit(path, func(doc *tomldoc.Document) ([]tomldoc.Edit, error) {
		return []tomldoc.Edit{doc.Append("runners", draft.entry)}, nil
	})
}

// Remove takes out the entries that have a token.
func Remove(path, token string) error {
	return editEntries(path, token, (*tomldoc.Document).Remove)
}

// RemoveAll takes out every entry.
func RemoveAll(path string) error {
	return edit(path, func(doc *tomldoc.Document) (edits []tomldoc.Edit, err error) {
		if runners := doc.Root.Child("runners"); runners != nil {
			for _, entry := range runners.Children {
				edits = append(edits, doc.Remove(entry)...)
			}
		}
		return edits, nil
	})
}

// ReplaceToken gives a new token to the entries that have the old one.
func ReplaceToken(path, old string, token Token) error {
	return editEntries(path, old, func(doc *tomldoc.Document, entry *tomldoc.Node) (edits []tomldoc.Edit) {
		if expand(entry.Child("token").Text()) == "" {
			return nil // A token_file is never written, because something else mounts it.
		}
		for _, node := range token.nodes() {
			edits = append(edits, doc.Set(entry, entry.Child("token"), node))
		}
		return edits
	})
}

// CheckWritable finds out whether an edit would work, and changes nothing.
// Call it before asking GitLab for a token that must be saved.
func CheckWritable(path string) error {
	return edit(path, func(*tomldoc.Document) ([]tomldoc.Edit, error) { return nil, nil })
}

func editEntries(path, token string, change func(*tomldoc.Document, *tomldoc.Node) []tomldoc.Edit) error {
	return edit(path, func(doc *tomldoc.Document) (edits []tomldoc.Edit, err error) {
		if runners := doc.Root.Child("runners"); runners != nil && token != "" {
			for _, entry := range runners.Children {
				inFile := Runner{TokenFile: entry.Child("token_file").Text()}
				inFile.ReadTokenFile()
				if cmp.Or(expand(entry.Child("token").Text()), inFile.Token) == token {
					edits = append(edits, change(doc, entry)...)
				}
			}
		}
		if edits == nil {
			return nil, fmt.Errorf("%s has no runner with that token", path)
		}
		return edits, nil
	})
}

const newFile = "concurrent = 1\n"

func edit(path string, change func(*tomldoc.Document) ([]tomldoc.Edit, error)) error {
	file, err := atomicfile.Lock(path)
	if err != nil {
		return unwritable(path, err)
	}
	defer file.Unlock()

	data, err := readFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		data = []byte(newFile)
	} else if err != nil {
		return err
	}
	d, _ := decode(path, data, false)
	if _, err := d.outcome(); err != nil {
		return err
	}
	edits, err := change(d.doc)
	switch {
	case err != nil:
		return err
	case len(edits) == 0:
		return unwritable(path, file.Probe(len(data)))
	}
	text := d.doc.Apply(edits...)
	if bytes.Contains(data, []byte("\r\n")) {
		text = bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))
	}
	if _, _, err := Parse(path, text); err != nil || len(text) > maxFileSize {
		return errors.Join(fmt.Errorf("%s is left as it was, because it would not load after the edit", path), err)
	}
	return unwritable(path, file.Replace(text))
}

func unwritable(path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s cannot be replaced (%w): its directory must be writable, and the file must not be a mount point", path, err)
}
