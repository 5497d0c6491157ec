// Package controllers is the command line of podrunner-controllers, the program that looks
// after the clusters that CI runs on. The runner links none of it.
package controllers

//go:generate go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.23.0 object crd:allowDangerousTypes=true paths=./api/... output:crd:dir=../deploy/crds
//go:generate go run ./internal/crdfix ../deploy/crds/infrastructuremanager.kyma-project.io_runtimes.yaml
