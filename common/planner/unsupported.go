package planner

import (
	"path"
	"strings"
)

const (
	maxVariables = 50_000
	maxServices  = 64
	maxFileName  = 255
)

// refuseUnsupported fails a job that could only go wrong later, and less clearly.
func (p *planner) refuseUnsupported() error {
	switch shell := strings.ToLower(p.Runner.Shell); shell {
	case "", "bash", "sh":
	case "pwsh", "powershell":
		return refusef("PowerShell (shell = %q) is not supported; set the runner's shell to bash or sh", shell)
	default:
		return refusef("shell = %q is not supported; set the runner's shell to bash or sh", shell)
	}
	if run := strings.TrimSpace(p.Payload.Run); run != "" && run != "null" && run != "[]" {
		return refusef("the `run:` keyword (steps) is not supported; write the job with `script:`")
	}
	if n := len(p.Payload.Variables); n > maxVariables {
		return refusef("the job has %d variables, and the limit is %d", n, maxVariables)
	}
	if n := len(p.Payload.Services) + len(p.Runner.Kubernetes.Services); n > maxServices {
		return refusef("the job has %d services, and the limit is %d", n, maxServices)
	}
	for _, v := range p.Payload.Variables {
		if v.File && !isFileName(v.Key) {
			return refusef("the file variable %q cannot name a file; use letters, digits and _", v.Key)
		}
	}
	for name := range p.Payload.Secrets {
		if !isFileName(name) {
			return refusef("the secret %q cannot name a variable; use letters, digits and _", name)
		}
	}
	return nil
}

func isFileName(name string) bool {
	return name == path.Base(name) && name != "." && name != ".." && len(name) <= maxFileName && !strings.ContainsAny(name, "/\x00")
}
