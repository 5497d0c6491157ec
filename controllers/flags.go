package controllers

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/urfave/cli/v2"
)

// A flagSet declares each setting once, with its default, its destination and its check.
type flagSet struct {
	flags  []cli.Flag
	checks []func() error
}

func (f *flagSet) check(name string, check func() error) {
	f.checks = append(f.checks, func() error {
		if err := check(); err != nil {
			return fmt.Errorf("--%s: %w", name, err)
		}
		return nil
	})
}

// text declares a string. Without parse, any value will do.
func (f *flagSet) text(into *string, name, value, usage string, parse func(string) error) {
	f.flags = append(f.flags, &cli.StringFlag{Name: name, Value: value, Usage: usage, Destination: into})
	if parse != nil {
		f.check(name, func() error { return parse(*into) })
	}
}

func (f *flagSet) toggle(into *bool, name, usage string) {
	f.flags = append(f.flags, &cli.BoolFlag{Name: name, Usage: usage, Destination: into})
}

func (f *flagSet) count(into *int, name string, value, limit int, usage string) {
	f.flags = append(f.flags, &cli.IntFlag{Name: name, Value: value, Usage: usage, Destination: into})
	f.check(name, func() error { return require(*into >= 1 && *into <= limit, fmt.Sprintf("must be from 1 to %d", limit)) })
}

func (f *flagSet) interval(into *time.Duration, name string, value time.Duration, usage string) {
	f.flags = append(f.flags, &cli.DurationFlag{Name: name, Value: value, Usage: usage, Destination: into})
	f.check(name, func() error { return require(*into > 0, "must be more than 0, such as "+value.String()) })
}

// timeout declares a duration that is off by default.
func (f *flagSet) timeout(into *time.Duration, name, usage string) {
	f.flags = append(f.flags, &cli.DurationFlag{Name: name, Usage: usage, Destination: into, DefaultText: "off"})
	f.check(name, func() error { return require(*into >= 0, "must not be negative; use 0 for no timeout") })
}

// command runs action once every setting has passed its check, and otherwise names all that fail.
func (f *flagSet) command(name, usage string, action cli.ActionFunc) *cli.Command {
	return &cli.Command{
		Name: name, Usage: usage, Flags: f.flags, OnUsageError: onUsageError, HideHelpCommand: true,
		Action: func(c *cli.Context) error {
			if c.Args().Present() {
				return usageError{fmt.Errorf("unexpected argument %q; %s takes only flags", c.Args().First(), name)}
			}
			var errs []error
			for _, check := range f.checks {
				errs = append(errs, check())
			}
			if err := errors.Join(errs...); err != nil {
				return usageError{err}
			}
			return action(c)
		},
	}
}

func require(ok bool, otherwise string) error {
	if ok {
		return nil
	}
	return errors.New(otherwise)
}

func notEmpty(value string) error {
	return require(strings.TrimSpace(value) != "", "must not be empty")
}

// optional lets an empty value pass.
func optional(parse func(string) error) func(string) error {
	return func(value string) error {
		if value == "" {
			return nil
		}
		return parse(value)
	}
}
