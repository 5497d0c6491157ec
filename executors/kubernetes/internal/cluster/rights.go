package cluster

import (
	"context"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Right is one verb on one resource, which may be "pods/exec".
type Right struct{ Verb, Group, Resource string }

func (r Right) String() string {
	if r.Group != "" {
		return fmt.Sprintf("%s %s.%s", r.Verb, r.Resource, r.Group)
	}
	return r.Verb + " " + r.Resource
}

// Rights lists verbs on one resource.
func Rights(group, resource string, verbs ...string) []Right {
	rights := make([]Right, len(verbs))
	for i, verb := range verbs {
		rights[i] = Right{verb, group, resource}
	}
	return rights
}

// Refused asks the API server which of the rights it refuses in a namespace.
func (c *Client) Refused(ctx context.Context, namespace string, rights []Right) ([]Right, error) {
	allowed := make([]bool, len(rights))
	reviews, ctx := errgroup.WithContext(ctx)
	reviews.SetLimit(8)
	for i, right := range rights {
		reviews.Go(func() error {
			resource, subresource, _ := strings.Cut(right.Resource, "/")
			review, err := c.authorization.SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
				Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{
					Namespace: namespace, Verb: right.Verb, Group: right.Group, Resource: resource, Subresource: subresource,
				}},
			}, metav1.CreateOptions{})
			allowed[i] = err == nil && review.Status.Allowed
			return err
		})
	}
	if err := reviews.Wait(); err != nil {
		return nil, err
	}
	var refused []Right
	for i, right := range rights {
		if !allowed[i] {
			refused = append(refused, right)
		}
	}
	return refused, nil
}
