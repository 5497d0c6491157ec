// Package acceptance tests both controllers from outside, against a real API server and
// controller manager. Each runs as a process, with the arguments and rights of the Helm chart.
// The tests play Gardener, Istio's injector and the kubelet.
package acceptance
