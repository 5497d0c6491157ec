package runtimes

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	runtimev1 "github.com/podrunner/gitlab-runner/controllers/api/runtime/v1"
)

// A stored Runtime is one as the API server has it. It travels untyped, because the schema
// admits values that the Go types do not, such as a duration of "soon", and such a Runtime must
// still get a status and be deletable.
type stored struct {
	runtime *runtimev1.Runtime
	// undecodable is set if all that is known of the spec is the Shoot's name.
	undecodable error
	// ignored names the fields that we accept for Kyma's sake and do not act on.
	ignored error
}

func untyped(key client.ObjectKey) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(runtimev1.GroupVersion.WithKind("Runtime"))
	object.SetNamespace(key.Namespace)
	object.SetName(key.Name)
	return object
}

// load bypasses the cache: a pass that missed the last one's stamp or status would repeat its work.
func load(ctx context.Context, reader client.Reader, key client.ObjectKey) (*stored, error) {
	object := untyped(key)
	if err := reader.Get(ctx, key, object); err != nil {
		return nil, err
	}
	s := &stored{runtime: &runtimev1.Runtime{}}
	err := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(object.Object, s.runtime, true)
	if strict, ok := runtime.AsStrictDecodingError(err); ok {
		s.ignored = fmt.Errorf("%v", strict.Errors())
		return s, nil
	}
	if err == nil {
		return s, nil
	}

	s = &stored{runtime: &runtimev1.Runtime{}, undecodable: fmt.Errorf("spec: %w", err)}
	if s.runtime.Spec.Shoot.Name, _, err = unstructured.NestedString(object.Object, "spec", "shoot", "name"); err != nil {
		return nil, err
	}
	spec := s.runtime.Spec
	delete(object.Object, "spec")
	err = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, s.runtime)
	s.runtime.Spec = spec
	return s, err
}

// save writes what a pass has changed: first the metadata, so that whoever sees a state also sees
// the labels and annotations that go with it.
func (s *stored) save(ctx context.Context, c client.Client, changed *runtimev1.Runtime) error {
	next := s.runtime.DeepCopy()
	next.Labels, next.Annotations, next.Finalizers = changed.Labels, changed.Annotations, changed.Finalizers
	err := s.patch(next, func(object client.Object, patch client.Patch) error { return c.Patch(ctx, object, patch) })
	if err != nil {
		return err
	}
	next = s.runtime.DeepCopy()
	next.Status = changed.Status
	return s.patch(next, func(object client.Object, patch client.Patch) error { return c.Status().Patch(ctx, object, patch) })
}

func (s *stored) patch(next *runtimev1.Runtime, send func(client.Object, client.Patch) error) error {
	if equality.Semantic.DeepEqual(s.runtime, next) {
		return nil
	}
	patch := lockedMergeFrom(s.runtime)
	data, err := patch.Data(next)
	if err != nil {
		return err
	}
	answer := untyped(client.ObjectKeyFromObject(next))
	if err := send(answer, client.RawPatch(patch.Type(), data)); err != nil {
		return err
	}
	// Kyma's own CRD prunes this field, and passes would then repeat without a pause.
	if kept, _, _ := unstructured.NestedBool(answer.Object, "status", "recovering"); next.Status.Recovering && !kept {
		return errors.New("the cluster's Runtime CRD has no status.recovering; apply the one in deploy/crds")
	}
	s.runtime = next.DeepCopy()
	s.runtime.ResourceVersion = answer.GetResourceVersion()
	return nil
}
