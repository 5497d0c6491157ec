package config

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/podrunner/gitlab-runner/common/config/internal/keys"
	"github.com/podrunner/gitlab-runner/common/config/internal/tomldoc"
	"github.com/podrunner/gitlab-runner/common/spelling"
	"github.com/podrunner/gitlab-runner/featureflags"
)

// checkEntry looks at one entry of a table whose names are the user's.
func (d *decoder) checkEntry(k *keys.Key, name string, entry *tomldoc.Node) {
	if isMisplacedKey(k, entry) {
		d.warn(entry, "%q is taken as an entry of %s%s", name, k.Header(), misplacedKeyHint(k))
		return
	}
	switch k.Name {
	case "feature_flags":
		d.checkFlag(entry, name, !entry.IsZero(), true)
	case "node_selector":
		if name == "kubernetes.io/os" && entry.Text() == "windows" || name == "node.kubernetes.io/windows-build" {
			d.warn(entry, "Windows nodes are not supported. Jobs cannot start on them")
		}
		d.checkLabel(k, entry, "label", name, entry.Text())
	case "pod_labels":
		d.checkLabel(k, entry, "label", name, "")
	case "pod_annotations":
		d.checkLabel(k, entry, "annotation", strings.ToLower(name), "")
	case "node_tolerations":
		if key, value, _ := strings.Cut(name, "="); name != "" {
			d.checkLabel(k, entry, "taint's key or key=value", key, value)
		}
		if effects := []string{"NoSchedule", "PreferNoSchedule", "NoExecute", ""}; !slices.Contains(effects, entry.Text()) {
			d.warn(entry, `%s gives %q the effect %q, but it must be NoSchedule, PreferNoSchedule, NoExecute or ""`, k.Path(), shorten(name), shorten(entry.Text()))
		}
	}
}

// isMisplacedKey spots a key of the outer table that was written below this one's header. A plain
// word such as "image", or a value made of variables, is more likely meant as a label.
func isMisplacedKey(k *keys.Key, entry *tomldoc.Node) bool {
	return k.Parent.Child(entry.Name) != nil && strings.Contains(entry.Name, "_") && !strings.Contains(entry.Text(), "$")
}

func misplacedKeyHint(k *keys.Key) string {
	return ": as a setting it belongs in " + k.Parent.Header() + ", above that table's own tables"
}

func (d *decoder) checkLabel(k *keys.Key, entry *tomldoc.Node, kind, name, value string) {
	if faults := append(validation.IsQualifiedName(name), validation.IsValidLabelValue(value)...); len(faults) > 0 {
		d.warn(entry, "%s has %q, which is no %s: %s", k.Path(), shorten(entry.Name), kind, faults[0])
	}
}

func (d *decoder) checkFlag(at *tomldoc.Node, name string, on, inTable bool) {
	var names []string
	for _, flag := range featureflags.All() {
		if string(flag.Flag) != name {
			names = append(names, string(flag.Flag))
			continue
		}
		if flag.Unsupported != "" && on != flag.Default {
			d.warn(at, "%s is not supported. %s", name, flag.Unsupported)
		} else if flag.TableOnly && !inTable {
			d.warn(at, "%s has no effect in environment: set it in [runners.feature_flags]", name)
		}
		return
	}
	if inTable && !d.full() {
		meant, _ := spelling.Nearest(name, names)
		d.warn(at, "unknown feature flag %q is ignored%s", shorten(name), didYouMean(meant))
	}
}
