package config

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/podrunner/gitlab-runner/common/config/internal/keys"
	"github.com/podrunner/gitlab-runner/common/config/internal/tomldoc"
)

// textChecks are the rules that a check tag can name. An error's text follows the key's name.
var textChecks = map[string]func(text string) error{
	"quantity": func(text string) error {
		if _, err := ParseQuantity(text); err != nil {
			return fmt.Errorf(`is %q, which is not a quantity such as "500m", "2" or "512Mi"`, shorten(text))
		}
		return nil
	},
	"name": func(text string) error {
		if !strings.Contains(text, "$") && len(validation.IsDNS1123Label(text)) > 0 {
			return fmt.Errorf("is %q, so Kubernetes refuses the pod: use up to 63 lower-case letters, digits and -", shorten(text))
		}
		return nil
	},
	"regexp": func(text string) error {
		if _, err := regexp.Compile(text); err != nil {
			return fmt.Errorf(`is not a regular expression (".*" allows everything): %w`, err)
		}
		return nil
	},
	"glob": func(text string) error {
		if !doublestar.ValidatePattern(text) {
			return fmt.Errorf("holds %q, which matches nothing: close each [ and {", shorten(text))
		}
		return nil
	},
	"url": func(text string) error {
		if text = os.ExpandEnv(text); text == "" {
			return nil
		}
		if u, err := url.Parse(text); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
			return errors.New(`must be an address such as "https://gitlab.example.com"`)
		}
		return nil
	},
	"assignment": func(text string) error {
		if strings.Index(text, "=") < 1 {
			return errors.New("has an entry that is ignored: write it as NAME=value")
		}
		return nil
	},
	"shell": func(text string) error {
		if !strings.EqualFold(text, "bash") && !strings.EqualFold(text, "sh") {
			return fmt.Errorf("%q is not supported. No job is taken until it is bash or sh", shorten(text))
		}
		return nil
	},
}

// checkValue looks at a scalar, and gives a choice its proper letter case.
func (d *decoder) checkValue(k *keys.Key, node *tomldoc.Node, value reflect.Value) {
	if n, ok := node.Scalar.(int64); ok {
		if keys.ShapeOf(value.Type()) == keys.DurationShape && n > 0 && n < int64(time.Millisecond) {
			d.warn(node, `%s is a bare number, which means %d nanoseconds: write "%ds" for seconds`, k.Path(), n, n)
		}
		if most, err := strconv.ParseInt(k.Tag.Get("max"), 10, 64); err == nil && n > most {
			d.warn(node, "%s is over its limit, and %d is used instead", k.Path(), most)
			value.SetInt(most)
		}
		if k.Tag.Get("check") == "positive" && n < 1 {
			d.warn(node, "%s must be at least 1, which is used instead", k.Path())
		}
	}
	text := node.Text()
	if text == "" {
		return
	}
	if choices := k.Choices(); len(choices) > 0 {
		if i := slices.IndexFunc(choices, func(choice string) bool { return strings.EqualFold(choice, text) }); i >= 0 {
			value.SetString(choices[i])
		} else {
			d.warn(node, "%s is %q, but must be one of: %s", k.Path(), shorten(text), strings.Join(choices, ", "))
		}
	}
	if check := textChecks[k.Tag.Get("check")]; check != nil {
		if err := check(text); err != nil {
			d.warn(node, "%s %v", k.Path(), err)
		}
	}
	if name, setting, _ := strings.Cut(text, "="); k.Parent == runnerKey() && k.Name == "environment" && strings.HasPrefix(name, "FF_") {
		if on, err := strconv.ParseBool(setting); err == nil {
			d.checkFlag(node, name, on, false)
		}
	}
}

// checkTable looks at keys that only make sense together.
func (d *decoder) checkTable(k *keys.Key, node *tomldoc.Node, value reflect.Value) {
	for _, child := range k.Children {
		if child.Tag.Get("required") != "" && value.FieldByIndex(child.Field).IsZero() {
			d.warn(node, "%s needs %s", k.Header(), child.Name)
		}
		if stem, ok := strings.CutSuffix(child.Name, "_request"); ok {
			d.checkRequest(k, node.Child(child.Name), node.Child(stem+"_limit"))
		}
	}
	switch table := value.Addr().Interface().(type) {
	case *Profile:
		if table.Type == "Localhost" && table.LocalhostProfile == "" {
			d.warn(node, "%s makes every job fail: the type Localhost needs localhost_profile", k.Header())
		}
	case *Service:
		if table.Name == "" {
			d.warn(node, "%s is ignored: put its image in name", k.Header())
		}
	case *Sizing:
		d.checkSizing(node)
	case *Workspaces:
		d.checkWorkspaces(node, table)
	case *PodSpecPatch:
		d.checkPatch(node, table)
	case *Runner:
		d.checkPatchFlag(node, table)
	}
}

func (d *decoder) checkRequest(table *keys.Key, request, limit *tomldoc.Node) {
	wanted, requestErr := ParseQuantity(request.Text())
	most, limitErr := ParseQuantity(limit.Text())
	if requestErr == nil && limitErr == nil && !most.IsZero() && wanted.Cmp(most) > 0 {
		d.warn(request, "%s.%s (%s) is above %s (%s), so Kubernetes refuses the pod: lower the request or raise the limit",
			table.Path(), request.Name, request.Text(), limit.Name, limit.Text())
	}
}
