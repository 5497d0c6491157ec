//go:build linux

package git

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/common/shellquote"
)

// parametersVariable is how git passes `-c` on to its children. Unlike a
// repository's config it reaches new submodules, is trusted for safe.directory,
// and leaves nothing behind. GIT_CONFIG_COUNT stays free for the job's use.
const parametersVariable = "GIT_CONFIG_PARAMETERS"

// settings are git's, in the order in which it reads them.
type settings []struct{ key, value string }

func (s *settings) set(key, value string) { *s = append(*s, settings{{key, value}}...) }

// after gives the value of parametersVariable, given the one that it has.
func (s settings) after(parameters string) string {
	for _, setting := range s {
		parameters += " " + shellquote.Word(setting.key+"="+setting.value)
	}
	return strings.TrimSpace(parameters)
}

var configEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// text gives the settings as a config file, in the form that git writes.
func (s settings) text() string {
	var text strings.Builder
	for _, setting := range s {
		dot := strings.LastIndex(setting.key, ".")
		section, subsection, nested := strings.Cut(setting.key[:dot], ".")
		if nested {
			section += ` "` + configEscapes.Replace(subsection) + `"`
		}
		value := configEscapes.Replace(setting.value)
		if strings.ContainsAny(value, " \t\r;#") {
			value = `"` + value + `"`
		}
		fmt.Fprintf(&text, "[%s]\n\t%s = %s\n", section, setting.key[dot+1:], value)
	}
	return text.String()
}

// addConfig appends text to a repository's config, unless that has it. It saves every job a git for each setting.
func addConfig(gitDir, text string) error {
	path := filepath.Join(gitDir, "config")
	config, err := readFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) || strings.Contains(config, text) {
		return err
	}
	return replaceFile(path, config+"\n"+text)
}

// maxFile is far above any config or bundle of certificates.
const maxFile = 16 << 20

// readFile does not trust the file: a job may have put a pipe or a device in its place.
func readFile(path string) (string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	if !info.Mode().IsRegular() || info.Size() > maxFile {
		return "", fmt.Errorf("%s is not a regular file of at most %d MiB", path, maxFile>>20)
	}
	content, err := os.ReadFile(path)
	return string(content), err
}

// replaceFile does not rewrite the file, which may be a link or belong to the build's user.
func replaceFile(path, text string) error {
	return errors.Join(os.RemoveAll(path), os.WriteFile(path, []byte(text), 0o666))
}

// gitLabOrigins are the only places that get the job's token.
func gitLabOrigins(p *plan.Plan) []string {
	origins := []string{origin(p.Sources.Git.RepoURL), origin(p.Server.URL), origin(p.Variables.Get("CI_SERVER_URL"))}
	slices.Sort(origins)
	return slices.DeleteFunc(slices.Compact(origins), func(origin string) bool { return origin == "" })
}

// origin is empty for all but HTTP URLs.
func origin(address string) string {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || strings.ContainsAny(u.Host, "=*") {
		return ""
	}
	return u.Scheme + "://" + u.Host
}
