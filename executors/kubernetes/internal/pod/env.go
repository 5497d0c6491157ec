package pod

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/job"
)

func (b *builder) env(variables []job.Env) (env []corev1.EnvVar) {
	for _, v := range variables {
		if !v.Private || v.Value == "" {
			env = append(env, corev1.EnvVar{Name: v.Key, Value: escapeDollars(v.Value)})
			continue
		}
		env = append(env, corev1.EnvVar{Name: v.Key, ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{
			LocalObjectReference: corev1.LocalObjectReference{Name: b.stem},
			Key:                  b.secretKey(v.Value),
		}}})
	}
	return env
}

// secretKey stores a value once, however many containers have it. The key is a
// number, since even a hash would tell of a short value.
func (b *builder) secretKey(value string) string {
	key, stored := b.secretKeys[value]
	if !stored {
		key = fmt.Sprintf("env-%d", len(b.secretKeys))
		b.secretKeys[value], b.out.SecretData[key] = key, []byte(value)
	}
	return key
}

// preferPatchedValues settles the variables to which a patch gave a value
// beside our reference to the Secret. Kubernetes takes only one of the two.
func (b *builder) preferPatchedValues(c *corev1.Container) {
	for i, v := range c.Env {
		if v.Value != "" && b.isFromOwnSecret(v) {
			c.Env[i].ValueFrom = nil
		}
	}
}

func (b *builder) isFromOwnSecret(v corev1.EnvVar) bool {
	return v.ValueFrom != nil && v.ValueFrom.SecretKeyRef != nil && v.ValueFrom.SecretKeyRef.Name == b.stem
}
