package config

// foreign is a table of another executor, or of a feature that this runner lacks. Its keys are not checked.
type foreign struct{}

// sessionServer is spelt out, because `register` writes its timeout, which must get no warning.
type sessionServer struct {
	_ string `toml:"listen_address"`
	_ string `toml:"advertise_address"`
	_ int    `toml:"session_timeout" unneeded:"No terminal ever holds a finished job's pod."`
}
