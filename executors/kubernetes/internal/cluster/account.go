package cluster

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"os"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podrunner/gitlab-runner/common/config"
)

const accountPrefix = "system:serviceaccount:"

// OwnAccount reads from its token, with no call, which service account the runner is. It is zero for any other user.
func OwnAccount(settings *config.Kubernetes) types.NamespacedName {
	token := settings.BearerToken
	if found, err := restConfig(settings); token == "" && err == nil {
		if token = found.BearerToken; token == "" {
			text, _ := os.ReadFile(found.BearerTokenFile)
			token = string(text)
		}
	}
	_, rest, _ := strings.Cut(token, ".")
	encoded, _, _ := strings.Cut(rest, ".")
	text, _ := base64.RawURLEncoding.DecodeString(encoded)
	var claims struct{ Sub string }
	if json.Unmarshal(text, &claims) != nil || !strings.HasPrefix(claims.Sub, accountPrefix) {
		return types.NamespacedName{}
	}
	namespace, name, _ := strings.Cut(claims.Sub[len(accountPrefix):], ":")
	return types.NamespacedName{Namespace: namespace, Name: name}
}

// ReadsSecrets asks whether a service account can read the Secrets of its namespace.
func (c *Client) ReadsSecrets(ctx context.Context, account types.NamespacedName) (bool, error) {
	for _, verb := range []string{"get", "list", "watch"} {
		review, err := c.authorization.LocalSubjectAccessReviews(account.Namespace).Create(ctx, &authorizationv1.LocalSubjectAccessReview{
			ObjectMeta: metav1.ObjectMeta{Namespace: account.Namespace},
			Spec: authorizationv1.SubjectAccessReviewSpec{
				User:               accountPrefix + account.Namespace + ":" + account.Name,
				Groups:             []string{"system:authenticated", "system:serviceaccounts", "system:serviceaccounts:" + account.Namespace},
				ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: account.Namespace, Verb: verb, Resource: "secrets"},
			},
		}, metav1.CreateOptions{})
		if err != nil || review.Status.Allowed {
			return err == nil, err
		}
	}
	return false, nil
}
