package commands

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"
)

// interview asks in GitLab Runner's order, as scripts pipe their answers in.
func (e *enrolment) interview() error {
	p := &prompter{in: e.c.App.Reader, lines: bufio.NewReader(e.c.App.Reader), out: e.c.App.ErrWriter}
	e.draft.SetText("url", p.insist("GitLab's address, such as https://gitlab.com", e.draft.Text("url")))
	if e.draft.Text("token") == "" && e.registration.Token == "" {
		e.takeToken(p.secret("The runner's token (glrt-...), or a registration token"))
	}
	e.draft.SetText("name", p.ask("A name for the runner", e.draft.Text("name")))
	if r := &e.registration; r.Token != "" {
		r.Tags = splitList(p.ask("Its tags, separated by commas", strings.Join(r.Tags, ",")))
		r.MaintenanceNote = p.ask("A note for GitLab's administrators", r.MaintenanceNote)
	}
	e.draft.SetText("executor", p.ask("The executor", e.draft.Text("executor")))
	return p.err
}

// prompter asks questions until one that needs an answer gets none.
type prompter struct {
	in    io.Reader
	lines *bufio.Reader
	out   io.Writer
	ended bool
	err   error
}

// ask returns the suggestion for an empty answer.
func (p *prompter) ask(question, suggestion string) string {
	if p.ended {
		return suggestion
	}
	if suggestion != "" {
		question += " [" + suggestion + "]"
	}
	fmt.Fprint(p.out, question, ": ")
	line, err := p.lines.ReadString('\n')
	if p.ended = err != nil; p.ended {
		fmt.Fprintln(p.out)
	}
	return cmp.Or(strings.TrimSpace(line), suggestion)
}

func (p *prompter) insist(question, suggestion string) string {
	for {
		if answer := p.ask(question, suggestion); answer != "" {
			return answer
		}
		if p.ended {
			p.err = cmp.Or(p.err, fmt.Errorf("the input ended before %q was answered: give --url and --token with --non-interactive", question))
			return ""
		}
	}
}

// secret is insist with no echo on a terminal.
func (p *prompter) secret(question string) string {
	if file, ok := p.in.(*os.File); ok && !p.ended && term.IsTerminal(int(file.Fd())) {
		fmt.Fprint(p.out, question, " (not shown): ")
		answer, _ := term.ReadPassword(int(file.Fd()))
		fmt.Fprintln(p.out)
		return strings.TrimSpace(string(answer))
	}
	return p.insist(question, "")
}
