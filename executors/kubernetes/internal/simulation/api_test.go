package simulation

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/jobstore"
)

// model is the API server's store, with its garbage collector.
type model struct {
	w       *world
	objects []*object
	version int
	// arrivesLate is set during the effect of a request that was long on its way.
	arrivesLate bool
}

type object struct {
	kind   cluster.Kind
	meta   metav1.ObjectMeta
	data   map[string][]byte
	pod    *simPod
	volume *volume
	// late means that it was created after its timeout, or by a runner that had been frozen or cut off.
	late bool
}

func resource(kind cluster.Kind) schema.GroupResource {
	return schema.GroupResource{Resource: string(kind)}
}

func (m *model) find(kind cluster.Kind, name types.NamespacedName) *object {
	for _, o := range m.objects {
		if o.meta.Name == name.Name && o.kind == kind && o.meta.Namespace == name.Namespace {
			return o
		}
	}
	return nil
}

func (m *model) matching(kind cluster.Kind, namespace, selector string) (found []*object) {
	key, value, hasValue := strings.Cut(selector, "=")
	for _, o := range m.objects {
		if o.kind != kind || o.meta.Namespace != namespace {
			continue
		}
		if label, ok := o.meta.Labels[key]; ok && (!hasValue || label == value) {
			found = append(found, o)
		}
	}
	return found
}

func (m *model) touch(o *object) {
	m.version++
	o.meta.ResourceVersion = strconv.Itoa(m.version)
}

// put creates an object that has no resource version, and else updates that version.
func (m *model) put(kind cluster.Kind, meta metav1.ObjectMeta, data map[string][]byte) (*object, error) {
	o := m.find(kind, jobstore.NameOf(meta))
	switch {
	case meta.ResourceVersion == "" && o != nil:
		return nil, apierrors.NewAlreadyExists(resource(kind), meta.Name)
	case meta.ResourceVersion == "":
		o = &object{kind: kind, late: m.arrivesLate, meta: metav1.ObjectMeta{UID: types.UID(strconv.Itoa(m.version))}}
		m.objects = append(m.objects, o)
	case o == nil:
		return nil, apierrors.NewNotFound(resource(kind), meta.Name)
	case o.meta.ResourceVersion != meta.ResourceVersion:
		return nil, apierrors.NewConflict(resource(kind), meta.Name, errors.New("modified"))
	}
	meta.UID = o.meta.UID
	o.meta, o.data = meta, data
	m.touch(o)
	if len(meta.OwnerReferences) > 0 {
		m.collectSoon()
	}
	return o, nil
}

func (m *model) remove(o *object) {
	m.objects = slices.DeleteFunc(m.objects, func(other *object) bool { return other == o })
	m.collectSoon()
}

func (m *model) delete(kind cluster.Kind, name types.NamespacedName, options metav1.DeleteOptions) error {
	switch o := m.find(kind, name); {
	case o == nil:
		return apierrors.NewNotFound(resource(kind), name.Name)
	case options.Preconditions != nil && *options.Preconditions.ResourceVersion != o.meta.ResourceVersion:
		return apierrors.NewConflict(resource(kind), name.Name, errors.New("modified"))
	case o.volume != nil:
		m.deleteClaim(o)
	case o.pod != nil:
		o.pod.delete(time.Duration(*options.GracePeriodSeconds) * time.Second)
	default:
		m.remove(o)
	}
	return nil
}

// collectSoon drops references to owners that are gone, and objects that have lost all theirs.
func (m *model) collectSoon() {
	m.w.after(m.w.upTo(time.Second), func() {
		for _, o := range slices.Clone(m.objects) {
			owners := slices.DeleteFunc(slices.Clone(o.meta.OwnerReferences), func(owner metav1.OwnerReference) bool {
				return !slices.ContainsFunc(m.objects, func(other *object) bool { return other.meta.UID == owner.UID })
			})
			switch {
			case len(owners) == len(o.meta.OwnerReferences):
			case len(owners) == 0:
				m.w.tell("the garbage collector deletes %s", o.meta.Name)
				m.remove(o)
			default:
				o.meta.OwnerReferences = owners
				m.touch(o)
			}
		}
	})
}

func (m *model) apply(effect func() error, late bool) error {
	m.arrivesLate = late
	return effect()
}

var errNoAnswer = errors.New("no answer")

// call carries one request to the API server, and its answer back.
func (p *process) call(write bool, effect func() error) error {
	w, began := p.w, p.w.now
	w.sleep(w.upTo(20 * time.Millisecond))
	switch {
	case w.now.Before(w.apiDown), w.now.Before(p.cutOff), w.fault("a request is lost", w.odds.lostRequest):
		p.troubled = true
		w.sleep(w.upTo(2 * time.Second))
		return errNoAnswer
	case write && w.fault("a request arrives after its timeout", w.odds.lateRequest):
		p.troubled = true
		w.after(w.upTo(25*time.Second), func() { _ = w.cluster.apply(effect, true) })
		return errNoAnswer
	}
	err := w.cluster.apply(effect, w.now.Sub(began) > time.Second || !p.heartbeat.IntactSince(began))
	if write {
		p.mayFail()
	}
	w.sleep(w.upTo(20 * time.Millisecond))
	if w.fault("an answer is lost", w.odds.lostAnswer) {
		p.troubled = true
		return errNoAnswer
	}
	return err
}

func (p *process) List(_ context.Context, kind cluster.Kind, namespace, selector string) (found []metav1.ObjectMeta, err error) {
	err = p.call(false, func() error {
		if kind == cluster.Leases && p.blind {
			return apierrors.NewForbidden(resource(kind), "", errors.New("no right"))
		}
		for _, o := range p.w.cluster.matching(kind, namespace, selector) {
			found = append(found, o.meta)
		}
		return nil
	})
	return found, err
}

func (p *process) get(kind cluster.Kind, namespace, name string) (found object, err error) {
	err = p.call(false, func() error {
		o := p.w.cluster.find(kind, types.NamespacedName{Namespace: namespace, Name: name})
		if o == nil {
			return apierrors.NewNotFound(resource(kind), name)
		}
		found = *o
		return nil
	})
	return found, err
}

func (p *process) Get(_ context.Context, kind cluster.Kind, namespace, name string) (metav1.ObjectMeta, error) {
	o, err := p.get(kind, namespace, name)
	return o.meta, err
}

func (p *process) GetSecret(_ context.Context, namespace, name string) (*corev1.Secret, error) {
	o, err := p.get(cluster.Secrets, namespace, name)
	return &corev1.Secret{ObjectMeta: o.meta, Data: o.data}, err
}

func (p *process) put(kind cluster.Kind, meta metav1.ObjectMeta, data map[string][]byte) (written metav1.ObjectMeta, err error) {
	err = p.call(true, func() error {
		o, err := p.w.cluster.put(kind, meta, data)
		if err != nil {
			return err
		}
		if entry, isRecord := jobstore.EntryOf(o.meta); isRecord {
			p.w.noteRecord(p, entry)
		}
		written = o.meta
		return nil
	})
	return written, err
}

func (p *process) PutSecret(_ context.Context, secret *corev1.Secret) (metav1.ObjectMeta, error) {
	return p.put(cluster.Secrets, secret.ObjectMeta, secret.Data)
}

func (p *process) PutLease(_ context.Context, meta metav1.ObjectMeta, _ string, _ time.Duration) (metav1.ObjectMeta, error) {
	return p.put(cluster.Leases, meta, nil)
}

func (p *process) Delete(_ context.Context, kind cluster.Kind, namespace, name string, options metav1.DeleteOptions) error {
	return p.call(true, func() error {
		p.w.tell("%s deletes %s/%s", p.name, kind, name)
		return p.w.cluster.delete(kind, types.NamespacedName{Namespace: namespace, Name: name}, options)
	})
}
