package config

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/podrunner/gitlab-runner/common/config/internal/keys"
	"github.com/podrunner/gitlab-runner/common/config/internal/tomldoc"
)

// Draft is a [[runners]] entry that the command line is putting together. It
// keeps unknown keys, because another runner may know them.
type Draft struct {
	entry   *tomldoc.Node
	globals []*tomldoc.Node
}

// NewDraft returns an entry with no keys.
func NewDraft() *Draft { return &Draft{entry: &tomldoc.Node{Kind: tomldoc.Table}} }

// DraftFromTemplate starts from a file with a single [[runners]] entry. As in
// GitLab Runner, the entry's identity and the global keys are left out.
func DraftFromTemplate(path string) (*Draft, []Problem, error) {
	d, _, err := decodeFile(path)
	if err != nil {
		return nil, nil, err
	}
	runners := d.doc.Root.Child("runners")
	if runners == nil || len(runners.Children) != 1 {
		return nil, nil, fmt.Errorf("%s: a template must hold exactly one [[runners]] entry", path)
	}
	d.ignoreGlobals()
	entry := runners.Children[0]
	entry.Children = slices.DeleteFunc(entry.Children, func(node *tomldoc.Node) bool {
		name := strings.ToLower(node.Name)
		if (name == "name" || name == "token") && !node.IsZero() {
			d.warn(node, "%[1]s is ignored in a template: give it with --%[1]s", name)
		}
		return slices.Contains(identityKeys, name) && name != "url" && name != "executor"
	})
	return &Draft{entry: entry}, d.sorted(), nil
}

func (d *decoder) ignoreGlobals() {
	for _, global := range d.doc.Root.Children {
		if global != d.doc.Root.Child("runners") && rootKey().Child(global.Name) != nil {
			d.warn(global, "%s is ignored in a template: set it in config.toml", global.Name)
		}
	}
}

// Drafts starts from each entry of a file, whole. The problems name the global keys, which are left out.
func Drafts(path string) (drafts []*Draft, globals []Problem, err error) {
	d, _, err := decodeFile(path)
	if err != nil {
		return nil, nil, err
	}
	if runners := d.doc.Root.Child("runners"); runners != nil {
		for _, entry := range runners.Children {
			drafts = append(drafts, &Draft{entry: entry})
		}
	}
	d.problems = nil
	d.ignoreGlobals()
	return drafts, d.sorted(), nil
}

// DraftFromConfig starts from the entry of that name in a config, with the config's global keys.
func DraftFromConfig(path, name string) (*Draft, []Problem, error) {
	d, config, err := decodeFile(path)
	if err != nil {
		return nil, nil, err
	}
	i := slices.IndexFunc(config.Runners, func(runner *Runner) bool { return runner.Name == name })
	if i < 0 {
		return nil, nil, fmt.Errorf("%s has no runner named %q: 'gitlab-runner list' shows the names", path, name)
	}
	runners := d.doc.Root.Child("runners")
	globals := slices.DeleteFunc(d.doc.Root.Children, func(node *tomldoc.Node) bool { return node == runners })
	return &Draft{entry: runners.Children[i], globals: globals}, d.sorted(), nil
}

// Set gives a key the values of its flag. A list is replaced, and a table is added to.
// The error's text follows the flag's name.
func (d *Draft) Set(setting Setting, values ...string) error {
	node, err := setting.node(values)
	if err != nil {
		return err
	}
	table, nodes := d.table(setting.key.Parent), []*tomldoc.Node{node}
	if node.Kind == tomldoc.Table {
		table, nodes = d.table(setting.key), node.Children
	}
	for _, node := range nodes {
		table.Put(node)
	}
	return nil
}

// table finds or makes the node for a key.
func (d *Draft) table(k *keys.Key) *tomldoc.Node {
	if k == runnerKey() {
		return d.entry
	}
	parent := d.table(k.Parent)
	if node := parent.Child(k.Name); node == nil || node.Kind != tomldoc.Table {
		parent.Put(&tomldoc.Node{Name: k.Name, Kind: tomldoc.Table})
	}
	return parent.Child(k.Name)
}

// Text returns one of the entry's own keys as it is written, or "".
func (d *Draft) Text(key string) string { return d.entry.Child(key).Text() }

// SetText sets one of the entry's own keys.
func (d *Draft) SetText(key, value string) { d.entry.Put(tomldoc.NewScalar(key, value)) }

// Unset removes some of the entry's own keys.
func (d *Draft) Unset(keys ...string) {
	d.entry.Children = slices.DeleteFunc(d.entry.Children, func(node *tomldoc.Node) bool { return slices.Contains(keys, strings.ToLower(node.Name)) })
}

// DefaultNamespace names the jobs' namespace, unless the entry does.
func (d *Draft) DefaultNamespace(namespace string) {
	if table := d.table(runnerKey().Child("kubernetes")); table.Child("namespace").Text() == "" {
		table.Put(tomldoc.NewScalar("namespace", namespace))
	}
}

// Token is a runner's token, with what GitLab says of it.
type Token struct {
	Value      string    `json:"token"`
	ObtainedAt time.Time `json:"token_obtained_at"`
	// ExpiresAt is zero for a token that lasts.
	ExpiresAt time.Time `json:"token_expires_at"`
}

func (t Token) nodes() []*tomldoc.Node {
	return []*tomldoc.Node{
		tomldoc.NewScalar("token", t.Value),
		tomldoc.NewScalar("token_obtained_at", t.ObtainedAt.UTC().Truncate(time.Second)),
		tomldoc.NewScalar("token_expires_at", t.ExpiresAt.UTC()),
	}
}

// identityKeys open an entry, in this order.
var identityKeys = []string{"name", "url", "id", "token", "token_obtained_at", "token_expires_at", "executor"}

// SetIdentity stores the runner's token, and what GitLab says about it.
func (d *Draft) SetIdentity(id int64, token Token) {
	if written := d.Text("token"); expand(written) == token.Value {
		token.Value = strings.TrimSpace(written) // a $NAME stays one
	}
	for _, node := range append(token.nodes(), tomldoc.NewScalar("id", id)) {
		d.entry.Put(node)
	}
	rank := func(node *tomldoc.Node) int {
		if i := slices.Index(identityKeys, node.Name); i >= 0 {
			return i
		}
		return len(identityKeys)
	}
	slices.SortStableFunc(d.entry.Children, func(a, b *tomldoc.Node) int { return rank(a) - rank(b) })
}

// Config returns what Load would make of a file at path that held this entry
// alone. The problems have no line or column.
func (d *Draft) Config(path string) (*Config, []Problem, error) {
	runners := &tomldoc.Node{Name: "runners", Kind: tomldoc.Array, Children: []*tomldoc.Node{d.entry}}
	decoder := decoder{report: report{file: "the runner's settings"}}
	config := decoder.config(&tomldoc.Node{Kind: tomldoc.Table, Children: append(slices.Clip(d.globals), runners)})
	warnings, err := decoder.outcome()
	if err != nil {
		return nil, nil, err
	}
	config.complete(filepath.Dir(path))
	return config, warnings, nil
}
