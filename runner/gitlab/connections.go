package gitlab

import (
	"net"
	"net/http"
	"sync"
	"time"
)

const certificateCheckInterval = 10 * time.Second

// connections is the pool of connections to GitLab. It is replaced whole when
// it is old or a certificate has changed: a busy connection is never idle, so
// closing the idle ones would not do.
type connections struct {
	files   certificateFiles
	options Options

	mu            sync.Mutex
	current       *http.Transport
	certificates  certificates
	made, checked time.Time
}

func newConnections(files certificateFiles, options Options) (*connections, error) {
	certificates, err := files.read()
	if err != nil {
		return nil, err
	}
	c := &connections{files: files, options: options, checked: time.Now()}
	return c, c.replace(certificates)
}

func (c *connections) transport() *http.Transport {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.checked) >= certificateCheckInterval {
		c.checked = time.Now()
		// Files that are half way through a renewal leave the old ones in use.
		if renewed, err := c.files.read(); err == nil && renewed != c.certificates {
			_ = c.replace(renewed)
		}
	}
	if age := c.options.MaxConnectionAge; age > 0 && time.Since(c.made) >= age {
		_ = c.replace(c.certificates)
	}
	return c.current
}

func (c *connections) replace(certificates certificates) error {
	settings, err := certificates.tlsConfig()
	if err != nil {
		return err
	}
	if c.current != nil {
		c.current.CloseIdleConnections()
	}
	c.current = &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 30 * time.Second}).DialContext,
		TLSClientConfig:     settings,
		TLSHandshakeTimeout: 10 * time.Second,
		ForceAttemptHTTP2:   true,
		HTTP2:               &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
		MaxIdleConnsPerHost: 64,
		IdleConnTimeout:     47 * time.Second, // This differs from the 50 s of a long poll and the 60 s of common proxies, so that they do not coincide.
	}
	if c.options.Dial != nil {
		c.current.DialContext, c.current.Proxy = c.options.Dial, nil
	}
	c.certificates, c.made = certificates, time.Now()
	return nil
}

func (c *connections) inUse() certificates {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.certificates
}

func (c *connections) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.current.CloseIdleConnections()
}
