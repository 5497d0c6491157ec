package pod

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"sigs.k8s.io/yaml"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/textfile"
)

const (
	strategicPatch = "strategic"
	mergePatch     = "merge"
	jsonPatch      = "json"
)

// These come with a usable spec: GitLab Runner drops unknown fields, and a webhook may fill in an image.
var (
	errUnknownField = errors.New("a pod's spec has no such field")
	errNoImage      = errors.New("the pod has no container of that name, and the patch gives it no image")
)

// listElement matches a JSON pointer to one element of a list.
var listElement = regexp.MustCompile(`/(-|-?\d+)$`)

// patch is one pod_spec entry, as JSON.
type patch struct {
	// index is its place among the entries.
	index int
	kind  string
	data  []byte
	// A JSON patch has operations. The other kinds have what they say of containers.
	operations jsonpatch.Patch
	lists      struct{ Containers, InitContainers []patchedContainer }
}

type patchedContainer struct{ Name, Image string }

// parsePatch gives no data for an entry that holds no patch.
func parsePatch(index int, entry config.PodSpecPatch, files Files) (p patch, err error) {
	p = patch{index: index, kind: cmp.Or(entry.PatchType, strategicPatch)}
	text := []byte(entry.Patch)
	if entry.PatchPath != "" {
		file, read := files.patches[entry.PatchPath]
		switch {
		case entry.Patch != "":
			return p, errors.New("it has both patch and patch_path; keep one")
		case !read || file.err != nil:
			return p, cmp.Or(file.err, fmt.Errorf("%s was not read", entry.PatchPath))
		}
		text = file.text
	}
	data, err := yaml.YAMLToJSON(textfile.Decode(text))
	if err != nil || string(data) == "null" {
		return p, err
	}
	p.data = data
	switch p.kind {
	case jsonPatch:
		// GitLab's documentation writes a single operation without its list.
		if data[0] == '{' {
			data = slices.Concat([]byte("["), data, []byte("]"))
		}
		p.operations, err = jsonpatch.DecodePatch(data)
		letReplaceAdd(p.operations)
	case strategicPatch, mergePatch:
		if data[0] != '{' {
			return p, errors.New(`it is not a table of a pod spec's fields; for a list of operations, set patch_type = "json"`)
		}
		_ = json.Unmarshal(data, &p.lists) // Applying it says better what is wrong with it.
	default:
		err = fmt.Errorf("its patch_type %q is none of strategic, merge and json", p.kind)
	}
	return p, err
}

// letReplaceAdd lets "replace" set a field that is unset, as GitLab's own examples expect.
func letReplaceAdd(operations jsonpatch.Patch) {
	for _, operation := range operations {
		if path, _ := operation.Path(); operation.Kind() == "replace" && path != "" && !listElement.MatchString(path) {
			operation["op"] = new(json.RawMessage(`"add"`))
		}
	}
}

func (p patch) apply(spec *corev1.PodSpec) error {
	document, err := json.Marshal(spec)
	if err != nil {
		return err
	}
	switch p.kind {
	case jsonPatch:
		// A list that GitLab Runner's pod always has may be absent from ours.
		options := jsonpatch.NewApplyOptions()
		options.EnsurePathExistsOnAdd = true
		// Each "copy" can double the pod.
		options.AccumulatedCopySizeLimit = maxFileSize
		document, err = p.operations.ApplyWithOptions(document, options)
	case mergePatch:
		document, err = jsonpatch.MergePatch(document, p.data)
	default:
		document, err = strategicpatch.StrategicMergePatch(document, p.data, corev1.PodSpec{})
	}
	if err != nil {
		return err
	}

	var patched corev1.PodSpec
	if err := json.Unmarshal(document, &patched); err != nil {
		return err
	}
	before := *spec
	*spec = patched
	for _, c := range allContainers(spec) {
		if c.Name == "" {
			return errors.New("it leaves a container with no name: check its positions, which count from 0")
		}
	}
	strict := json.NewDecoder(bytes.NewReader(document))
	strict.DisallowUnknownFields()
	if err := strict.Decode(&corev1.PodSpec{}); err != nil {
		return fmt.Errorf("%w: %s", errUnknownField, strings.TrimPrefix(err.Error(), "json: unknown field "))
	}
	for _, c := range allContainers(spec) {
		if c.Image == "" && findContainer(&before, c.Name) == nil {
			return fmt.Errorf("%w: %q", errNoImage, c.Name)
		}
	}
	return nil
}

func (p patch) namesInitContainer(name string) bool {
	return slices.ContainsFunc(p.lists.InitContainers, func(c patchedContainer) bool { return c.Name == name })
}

// indexesInitContainers leaves out an append, which works on no list too.
func (p patch) indexesInitContainers() bool {
	return slices.ContainsFunc(p.operations, func(operation jsonpatch.Operation) bool {
		path, _ := operation.Path()
		return strings.HasPrefix(path, "/initContainers") && path != "/initContainers/-" &&
			(path != "/initContainers" || operation.Kind() != "add")
	})
}

// addedContainers are those that the patches bring along with their image.
func addedContainers(patches []patch) map[string]bool {
	added := map[string]bool{}
	for _, p := range patches {
		for _, c := range slices.Concat(p.lists.Containers, p.lists.InitContainers) {
			added[c.Name] = added[c.Name] || c.Image != ""
		}
	}
	return added
}
