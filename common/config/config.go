// Package config defines config.toml, and reads, checks and edits it.
//
// The types here are the only definition of the file. The decoder, lint, the
// flags of `register`, the manual's page and the JSON Schema all follow their
// tags:
//
//	toml         the key; "prefix_,inline" lifts a struct's keys into its parent
//	without      the one key or prefix that such a struct leaves out
//	doc          what the key does; a key with neither of the next two works
//	unneeded     why the key makes no difference here
//	unsupported  what happens instead of what the key asks for
//	default      what an unset key means, in the manual's words
//	check        the rule in checks.go that its value must pass
//	max          the number that takes the place of any above it
//	oneof        the values that it may take
//	required     a table without it is incomplete
//	flag, env    its part of a flag and a variable, where the key does not give it
//
// A key that no code reads is a blank field. A pointer tells unset from false
// or zero. A method named Effective… gives a value with its default applied.
package config

//go:generate go run ./internal/manual ../../docs

import (
	"cmp"
	"math"
	"time"

	"github.com/podrunner/gitlab-runner/common/config/internal/keys"
)

// Config is a whole config.toml.
type Config struct {
	Concurrent       int               `toml:"concurrent" default:"1" check:"positive" doc:"The most jobs that run at once, over all runners."`
	CheckInterval    int               `toml:"check_interval" default:"3" doc:"Seconds between requests for a job while there is none."`
	LogLevel         string            `toml:"log_level" default:"info" oneof:"trace debug info warn warning error fatal panic" doc:"How much the runner logs. The --log-level flag wins."`
	LogFormat        string            `toml:"log_format" default:"runner" oneof:"runner text json" doc:"The form of the runner's log. The --log-format flag wins."`
	ListenAddress    string            `toml:"listen_address" doc:"Where metrics and health are served. A change needs a restart."`
	ConnectionMaxAge *time.Duration    `toml:"connection_max_age" default:"15m" doc:"How long a connection to GitLab is reused."`
	ShutdownTimeout  int               `toml:"shutdown_timeout" default:"30" doc:"Seconds that a stop may take before the process exits anyway."`
	AbortOnSIGTERM   bool              `toml:"abort_on_sigterm" doc:"Fails running jobs on SIGTERM, as GitLab Runner does, instead of handing them to the next runner."`
	EnableProfiling  bool              `toml:"enable_profiling" doc:"Also serves Go's profiling pages, under /debug/pprof, on listen_address."`
	Labels           map[string]string `toml:"labels" doc:"Labels that every runner reports to GitLab. They are not put on pods."`
	SessionServer    SessionServer     `toml:"session_server" doc:"Serves GitLab's web terminal. A change needs a restart. There is no service proxy."`
	Runners          []*Runner         `toml:"runners" doc:"One entry for each runner that is registered with GitLab."`

	_ string         `toml:"user" unneeded:"Jobs never run on the runner's host."`
	_ string         `toml:"sentry_dsn" unsupported:"Errors go to the runner's log only."`
	_ keys.Unchecked `toml:"experimental" unsupported:"No usage records are written."`
	_ keys.Unchecked `toml:"machine"`
}

// EffectiveConcurrent is concurrent, and at least 1.
func (c *Config) EffectiveConcurrent() int { return positiveOr(c.Concurrent, 1) }

// EffectiveCheckInterval is check_interval or its default.
func (c *Config) EffectiveCheckInterval() time.Duration { return secondsOr(c.CheckInterval, 3) }

// EffectiveShutdownTimeout is shutdown_timeout or its default.
func (c *Config) EffectiveShutdownTimeout() time.Duration { return secondsOr(c.ShutdownTimeout, 30) }

// EffectiveConnectionMaxAge is connection_max_age or its default. Zero means no limit.
func (c *Config) EffectiveConnectionMaxAge() time.Duration {
	return setOr(c.ConnectionMaxAge, 15*time.Minute)
}

func positiveOr[T cmp.Ordered](value, fallback T) T {
	var zero T
	if value > zero {
		return value
	}
	return fallback
}

func secondsOr(seconds, fallback int) time.Duration {
	// A row of nines is how people write "no limit", and must not overflow.
	return time.Duration(min(positiveOr(seconds, fallback), math.MaxInt32)) * time.Second
}

func setOr[T any](value *T, fallback T) T {
	if value != nil {
		return *value
	}
	return fallback
}

// SessionServer is [session_server].
type SessionServer struct {
	ListenAddress    string `toml:"listen_address" default:"none, and no terminal" doc:"Where the runner listens for GitLab, as HOST:PORT."`
	AdvertiseAddress string `toml:"advertise_address" default:"listen_address" doc:"The HOST:PORT at which GitLab reaches this one process."`
	SessionTimeout   int    `toml:"session_timeout" default:"1800" doc:"Seconds for which an open terminal keeps a finished job from ending."`
}

// EffectiveSessionTimeout is session_timeout or its default.
func (s SessionServer) EffectiveSessionTimeout() time.Duration {
	return secondsOr(s.SessionTimeout, 1800)
}
