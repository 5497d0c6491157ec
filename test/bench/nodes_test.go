//go:build e2e && linux

package bench

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/remotecommand"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"

	"github.com/podrunner/gitlab-runner/common/joblog"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/common/wire"
)

const (
	simulatedNodes = 10
	simulatedLine  = "The simulated script is running"
	linePause      = 10 * time.Second
)

// nodes plays the scheduler, the kubelets and the pods' helpers. The API server
// relays each job's stream to it, as it would to a kubelet.
type nodes struct {
	b        *testing.B
	client   kubernetes.Interface
	placed   int
	finished chan struct{}
}

func simulateNodes(b *testing.B, client kubernetes.Interface, namespace string) *nodes {
	n := &nodes{b: b, client: client, finished: make(chan struct{})}
	kubelet := httptest.NewTLSServer(http.HandlerFunc(n.serveExec))
	b.Cleanup(kubelet.Close)
	address := kubelet.Listener.Addr().(*net.TCPAddr)
	for i := range simulatedNodes {
		_, err := client.CoreV1().Nodes().Create(b.Context(), &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("node-", i)},
			Status: corev1.NodeStatus{
				Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: address.IP.String()}},
				DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: int32(address.Port)}},
			},
		}, metav1.CreateOptions{})
		require.NoError(b, err)
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewFilteredListWatchFromClient(client.CoreV1().RESTClient(), "pods", namespace, func(*metav1.ListOptions) {}),
		ObjectType:    &corev1.Pod{},
		Handler:       cache.ResourceEventHandlerFuncs{AddFunc: func(object any) { n.start(object.(*corev1.Pod).DeepCopy()) }},
	})
	go informer.RunWithContext(b.Context())
	return n
}

func (n *nodes) finishJobs() { close(n.finished) }

func (n *nodes) start(pod *corev1.Pod) {
	ctx, pods := n.b.Context(), n.client.CoreV1().Pods(pod.Namespace)
	n.placed++
	assert.NoError(n.b, pods.Bind(ctx, &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Name: pod.Name},
		Target:     corev1.ObjectReference{Kind: "Node", Name: fmt.Sprint("node-", n.placed%simulatedNodes)},
	}, metav1.CreateOptions{}))
	pod.ResourceVersion, pod.Status.Phase = "", corev1.PodRunning
	for _, container := range pod.Spec.Containers {
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{
			Name: container.Name, Ready: true, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}},
		})
	}
	_, err := pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	assert.NoError(n.b, err)
}

func (n *nodes) serveExec(w http.ResponseWriter, r *http.Request) {
	if _, err := httpstream.Handshake(r, w, []string{remotecommand.StreamProtocolV4Name}); err != nil {
		return
	}
	const wanted = 4 // error, stdin, stdout and stderr
	arrived := make(chan httpstream.Stream, wanted)
	conn := spdy.NewResponseUpgrader().UpgradeResponse(w, r, func(stream httpstream.Stream, _ <-chan struct{}) error {
		arrived <- stream
		return nil
	})
	if conn == nil {
		return
	}
	defer conn.Close()
	streams := map[string]httpstream.Stream{}
	for len(streams) < wanted {
		select {
		case stream := <-arrived:
			streams[stream.Headers().Get(corev1.StreamType)] = stream
		case <-conn.CloseChan():
			return
		}
	}
	// A broken stream shows as a job that does not succeed.
	_ = n.playHelper(struct {
		io.Reader
		io.Writer
		io.Closer
	}{streams[corev1.StreamTypeStdin], streams[corev1.StreamTypeStdout], conn})
}

// playHelper prints a line now and then, and succeeds when told to.
func (n *nodes) playHelper(conn io.ReadWriteCloser) error {
	session, err := wire.Server(conn)
	if err != nil {
		return err
	}
	defer session.Close()
	controlStream, err := session.Accept()
	if err != nil {
		return err
	}
	logStream, err := session.Accept()
	if err != nil {
		return err
	}
	control := wire.NewControl[wire.Report, wire.Command](controlStream)
	first, err := control.Receive()
	if err != nil {
		return err
	}
	if err := control.Send(wire.Report{Stage: "step_script"}); err != nil {
		return err
	}
	sent := &countingWriter{to: logStream, count: first.Hello.Offset + int64(len(first.Hello.Unsent))}
	log := joblog.New(sent, plan.Log{Timestamps: true})
	for running := true; running; {
		log.Stream(joblog.Job).Printf(simulatedLine)
		select {
		case <-time.After(linePause):
		case <-n.finished:
			running = false
		case <-session.CloseChan():
			return io.ErrUnexpectedEOF
		}
	}
	err = control.Send(wire.Report{Result: &wire.Result{}})
	for order := first; err == nil && !order.Release; order, err = control.Receive() {
		if order.Seal != nil {
			log.Verdict(order.Seal.Failure)
			if err := control.Send(wire.Report{Result: &wire.Result{Failure: order.Seal.Failure, Sealed: true}, LogEnd: sent.count}); err != nil {
				return err
			}
		}
	}
	return err
}

type countingWriter struct {
	to    io.Writer
	count int64
}

func (w *countingWriter) Write(data []byte) (int, error) {
	n, err := w.to.Write(data)
	w.count += int64(n)
	return n, err
}
