package job

// SecretOptions say how a job's `secrets:` are fetched.
type SecretOptions struct {
	// Expand substitutes the job's variables in a locator's text.
	Expand func(text string) string
	// Attempts is how often a secret is asked for while its server is failing.
	Attempts int
	// AllowMissing leaves out a secret that has no value, instead of failing.
	AllowMissing bool
	// AllowRunnerIdentity lets a job that brings no login use the runner's own.
	AllowRunnerIdentity bool
	// SessionName names the job in a cloud's audit log, unless the job picks a name.
	SessionName string
}
