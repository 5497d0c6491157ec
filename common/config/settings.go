package config

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/podrunner/gitlab-runner/common/config/internal/keys"
	"github.com/podrunner/gitlab-runner/common/config/internal/tomldoc"
)

// Setting is a key of a [[runners]] entry as the command line sees it.
type Setting struct {
	// Flags are its name, and then the other spellings.
	Flags []string
	Env   string
	Doc   string
	// A Switch needs no value. One that Repeats takes an element each time, or
	// NAME:VALUE for a table.
	Switch, Repeats bool

	key *keys.Key
}

// Settings returns every key of a [[runners]] entry that a flag can hold.
func Settings() []Setting {
	return settingsUnder(runnerKey(), []string{""}, "RUNNER")
}

func settingsUnder(table *keys.Key, prefixes []string, envPrefix string) []Setting {
	var settings []Setting
	for _, k := range table.Children {
		form := keys.ShapeOf(k.Type)
		if k.Tag.Get("flag") == "-" || form == keys.UncheckedShape || form == keys.ListShape && len(k.Children) > 0 {
			continue
		}
		var flags []string
		for _, prefix := range prefixes {
			for _, spelling := range spellings(k) {
				flags = append(flags, strings.TrimPrefix(prefix+"-"+spelling, "-"))
			}
		}
		// An env tag that starts with = is the whole name.
		env, whole := strings.CutPrefix(k.Tag.Get("env"), "=")
		if !whole {
			env = envPrefix + "_" + cmp.Or(env, strings.ToUpper(keys.SnakeCase(k.Name)))
		}
		if form == keys.TableShape {
			settings = append(settings, settingsUnder(k, flags, env)...)
			continue
		}
		doc := k.Doc
		if k.Field == nil {
			doc = "Has no effect. " + k.Unneeded + k.Unsupported
		}
		settings = append(settings, Setting{
			Flags: flags, Env: env, Doc: doc, key: k,
			Switch: form == keys.BoolShape, Repeats: form == keys.ListShape || form == keys.OneOrMoreShape || form == keys.MapShape,
		})
	}
	return settings
}

// spellings has both dashes and underscores, because GitLab Runner's flags use either.
func spellings(k *keys.Key) []string {
	if flag := k.Tag.Get("flag"); flag != "" {
		return strings.Split(flag, ",")
	}
	name := keys.SnakeCase(k.Name)
	return slices.Compact([]string{strings.ReplaceAll(name, "_", "-"), name})
}

// node turns a flag's values into what the file would hold. An error never shows a value.
func (s Setting) node(values []string) (*tomldoc.Node, error) {
	if !s.Repeats {
		return scalarNode(s.key.Name, s.key.Type, values[len(values)-1])
	}
	node := &tomldoc.Node{Name: s.key.Name, Kind: tomldoc.Array}
	if keys.ShapeOf(s.key.Type) == keys.MapShape {
		node.Kind = tomldoc.Table
	}
	for _, value := range values {
		name := ""
		if node.Kind == tomldoc.Table {
			var paired bool
			if name, value, paired = strings.Cut(value, ":"); name == "" || !paired {
				return nil, errors.New("takes NAME:VALUE")
			}
		}
		child, err := scalarNode(name, s.key.Type.Elem(), value)
		if err != nil {
			return nil, err
		}
		node.Children = append(node.Children, child)
	}
	return node, nil
}

func scalarNode(name string, t reflect.Type, text string) (*tomldoc.Node, error) {
	if !utf8.ValidString(name + text) {
		return nil, errors.New("takes text in UTF-8")
	}
	node := tomldoc.NewScalar(name, text)
	var err error
	switch keys.ShapeOf(t) {
	case keys.BoolShape:
		var on bool
		on, err = strconv.ParseBool(text)
		node = tomldoc.NewScalar(name, on)
	case keys.IntegerShape:
		var n int64
		n, err = strconv.ParseInt(text, 10, 64)
		node = tomldoc.NewScalar(name, n)
	case keys.DurationShape:
		if _, err := time.ParseDuration(text); err != nil {
			return nil, errors.New("takes a duration with its unit, such as 90s")
		}
	}
	if err != nil {
		return nil, fmt.Errorf("takes %s", keys.ShapeOf(t))
	}
	return node, nil
}
