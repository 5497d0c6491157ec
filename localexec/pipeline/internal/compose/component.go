package compose

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// component is what $[[ component.* ]] tells a component of itself.
type component struct{ name, reference, version string }

var (
	componentAddress = regexp.MustCompile(`^([^/@]+)/([^@]+)/([^/@]+)@(.+)$`)
	partialVersion   = regexp.MustCompile(`^v?\d+(\.\d+)?$`)
	fullVersion      = regexp.MustCompile(`^v?(\d+)\.(\d+)\.(\d+)$`)
)

func (c *composer) fetchComponent(ctx context.Context, address string) (file, error) {
	failed := file{name: "component " + address}
	parts := componentAddress.FindStringSubmatch(address)
	if parts == nil {
		return failed, errors.New("write a component as HOST/PROJECT/NAME@VERSION")
	}
	host, project, name, reference := parts[1], parts[2], parts[3], parts[4]
	if own := c.Variables.Get("CI_SERVER_FQDN"); !strings.EqualFold(host, own) && !strings.EqualFold(host, c.Variables.Get("CI_SERVER_HOST")) {
		return failed, fmt.Errorf("a component must be on the project's own GitLab, which is %s: set the remote origin, or --var CI_SERVER_URL=https://%s", own, host)
	}
	at := c.project(project, reference)
	if failed.isLocal = at.Path == ""; !failed.isLocal {
		var err error
		if at.Ref, err = c.componentRef(ctx, project, reference); err != nil {
			return failed, err
		}
	}
	f, err := c.projectFile(ctx, at, path.Join("templates", name+".yml"))
	if errors.Is(err, fs.ErrNotExist) {
		f, err = c.projectFile(ctx, at, path.Join("templates", name, "template.yml"))
	}
	if err != nil {
		return failed, err
	}
	f.component = &component{name: name, reference: reference}
	if ref := cmp.Or(at.Ref, reference); fullVersion.MatchString(ref) {
		f.component.version = ref
	}
	return f, nil
}

// componentRef turns ~latest, 1 or 1.2 into the newest release that fits.
func (c *composer) componentRef(ctx context.Context, project, reference string) (string, error) {
	isLatest := reference == "~latest"
	if !isLatest && !partialVersion.MatchString(reference) {
		return reference, nil
	}
	tags, err := c.Server.Releases(ctx, project)
	if err != nil {
		return "", err
	}
	prefix := strings.TrimPrefix(reference, "v") + "."
	tags = slices.DeleteFunc(tags, func(tag string) bool {
		return !fullVersion.MatchString(tag) || (!isLatest && !strings.HasPrefix(strings.TrimPrefix(tag, "v"), prefix))
	})
	switch {
	case len(tags) > 0:
		return slices.MaxFunc(tags, func(a, b string) int { return slices.Compare(versionNumbers(a), versionNumbers(b)) }), nil
	case isLatest:
		return "", fmt.Errorf("%s has no release: name a branch, a tag or a commit", project)
	}
	return reference, nil
}

func versionNumbers(tag string) []int {
	var numbers []int
	for _, digits := range fullVersion.FindStringSubmatch(tag)[1:] {
		number, _ := strconv.Atoi(digits)
		numbers = append(numbers, number)
	}
	return numbers
}

// componentFact returns a field that a header's spec:component asks for.
func (c *composer) componentFact(ctx context.Context, f file, field string) (string, error) {
	if f.component == nil {
		return "", errors.New("the file is not included as a component")
	}
	switch field {
	case "name":
		return f.component.name, nil
	case "reference":
		return f.component.reference, nil
	case "version":
		return f.component.version, nil
	}
	if f.isLocal {
		return c.Variables.Get("CI_COMMIT_SHA"), nil
	}
	return c.Server.Commit(ctx, f.project.Path, f.project.Ref)
}
