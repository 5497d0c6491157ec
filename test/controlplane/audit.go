//go:build linux

package controlplane

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"time"
)

// A Call is one request in the API server's audit log.
type Call struct {
	Verb string
	// Resource is such as "pods" or "pods/exec", or the URL's path if the request names none.
	Resource        string
	Namespace, Name string
	Received        time.Time
	// Status is 0 while the request is open, as a watch or a stream is.
	Status int
}

func (c Call) String() string {
	return fmt.Sprintf("%s %s %s: %d", c.Verb, c.Resource, c.Name, c.Status)
}

type auditEvent struct {
	AuditID, Verb, RequestURI string
	ObjectRef                 struct{ Resource, Subresource, Namespace, Name string }
	ResponseStatus            struct{ Code int }
	RequestReceivedTimestamp  time.Time
}

// Calls lists the requests that the account has made, oldest first.
func (a *Account) Calls() ([]Call, error) { return a.plane.Calls(a.User()) }

// Calls lists the requests of a service account, named as by Account.User, oldest first.
func (p *Plane) Calls(user string) ([]Call, error) {
	log, err := os.ReadFile(filepath.Join(p.dir, auditLogFile))
	if err != nil {
		return nil, err
	}
	var calls []Call
	positions := map[string]int{}
	signature := fmt.Appendf(nil, `"username":%q`, user)
	for line := range bytes.Lines(log) {
		var event auditEvent
		// A line can be cut short: it is being written, or the server was killed.
		if !bytes.Contains(line, signature) || json.Unmarshal(line, &event) != nil {
			continue
		}
		if position, seen := positions[event.AuditID]; seen {
			calls[position].Status = event.ResponseStatus.Code
			continue
		}
		positions[event.AuditID] = len(calls)
		calls = append(calls, event.call())
	}
	return calls, nil
}

func (e auditEvent) call() Call {
	resource := path.Join(e.ObjectRef.Resource, e.ObjectRef.Subresource)
	if resource == "" {
		resource = e.RequestURI
	}
	return Call{Verb: e.Verb, Resource: resource, Namespace: e.ObjectRef.Namespace, Name: e.ObjectRef.Name, Received: e.RequestReceivedTimestamp}
}
