package pod

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
)

// unlessEmpty keeps what the config left unset out of the pod.
func unlessEmpty[T any](value T) *T {
	var zero T
	if equality.Semantic.DeepEqual(value, zero) {
		return nil
	}
	return &value
}

// clone keeps the pod from sharing memory with the config.
func clone[T any](value *T) *T {
	if value == nil {
		return nil
	}
	return new(*value)
}

func appendOnce[T comparable](list []T, item T) []T {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

func sortedKeys[V any](table map[string]V) []string { return slices.Sorted(maps.Keys(table)) }
