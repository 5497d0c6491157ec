package cluster

import (
	"context"
	"net/http"
	"net/url"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/streaming/pkg/httpstream"
)

// Container names one container of a pod.
type Container struct{ Namespace, Pod, Name string }

// Exec runs a command in a container, until it ends or ctx does.
func (c *Client) Exec(ctx context.Context, in Container, command []string, streams remotecommand.StreamOptions) error {
	return c.stream(ctx, c.url(in, "exec", &corev1.PodExecOptions{
		Container: in.Name, Command: command, TTY: streams.Tty,
		Stdin: streams.Stdin != nil, Stdout: streams.Stdout != nil, Stderr: streams.Stderr != nil,
	}), streams)
}

// Attach joins the standard streams of a container's first process.
func (c *Client) Attach(ctx context.Context, to Container, streams remotecommand.StreamOptions) error {
	return c.stream(ctx, c.url(to, "attach", &corev1.PodAttachOptions{
		Container: to.Name, Stdin: streams.Stdin != nil, Stdout: streams.Stdout != nil, Stderr: streams.Stderr != nil,
	}), streams)
}

func (c *Client) url(container Container, subresource string, options runtime.Object) *url.URL {
	return c.RESTClient().Post().Namespace(container.Namespace).Resource("pods").Name(container.Pod).
		SubResource(subresource).VersionedParams(options, scheme.ParameterCodec).URL()
}

func (c *Client) stream(ctx context.Context, address *url.URL, streams remotecommand.StreamOptions) error {
	webSocket, err := remotecommand.NewWebSocketExecutor(c.config, http.MethodGet, address.String())
	if err != nil {
		return err
	}
	err = webSocket.StreamWithContext(ctx, streams)
	if !httpstream.IsUpgradeFailure(err) && !httpstream.IsHTTPSProxyError(err) {
		return err
	}
	return c.streamSPDY(ctx, address, streams)
}

func (c *Client) streamSPDY(ctx context.Context, address *url.URL, streams remotecommand.StreamOptions) error {
	spdy, err := remotecommand.NewSPDYExecutor(c.config, http.MethodPost, address)
	if err != nil {
		return err
	}
	return spdy.StreamWithContext(ctx, streams)
}
