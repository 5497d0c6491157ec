package gitlab

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http"
	"strings"

	"github.com/gorilla/websocket"
)

// session comes with the request that takes a job, and is never replaced.
type session struct {
	URL           string `json:"url"`
	Certificate   string `json:"certificate"`
	Authorization string `json:"authorization"`
}

// OpenTerminal connects to the job's runner, as GitLab does for a user who presses Debug.
func (j *Job) OpenTerminal() (*websocket.Conn, error) {
	unlock := j.lock()
	session, running := j.session, j.live()
	unlock()
	address, secure := strings.CutPrefix(session.URL, "https://")
	roots := x509.NewCertPool()
	if !running || !secure || !roots.AppendCertsFromPEM([]byte(session.Certificate)) {
		return nil, errors.New("the job has no terminal")
	}
	dialer := websocket.Dialer{Subprotocols: []string{"terminal.gitlab.com"}, TLSClientConfig: &tls.Config{RootCAs: roots}}
	conn, response, err := dialer.Dial("wss://"+address+"/exec", http.Header{"Authorization": {session.Authorization}})
	if response != nil {
		response.Body.Close()
	}
	return conn, err
}
