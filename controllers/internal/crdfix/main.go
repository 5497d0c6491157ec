// Command crdfix finishes the generated Runtime CRD. Gardener's Worker type requires fields
// that a Runtime may leave out: the image's name has a default, and the lack of the others is
// reported in the Runtime's status. No marker can say so about another module's type.
package main

import (
	"log"
	"os"
	"slices"

	apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: crdfix FILE")
	}
	if err := fix(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func fix(path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	// Not the API's own type, which would add an empty status.
	var crd struct {
		metav1.TypeMeta `json:",inline"`
		Metadata        metav1.ObjectMeta                          `json:"metadata"`
		Spec            apiextensions.CustomResourceDefinitionSpec `json:"spec"`
	}
	if err := yaml.UnmarshalStrict(text, &crd); err != nil {
		return err
	}
	provider := crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"].Properties["shoot"].Properties["provider"]
	for _, list := range []string{"workers", "additionalWorkers"} {
		worker := provider.Properties[list].Items.Schema
		makeOptional(worker, "machine", "type")
		makeOptional(worker, "machine", "image", "name")
		makeOptional(worker, "volume", "size")
	}
	if text, err = yaml.Marshal(crd); err != nil {
		return err
	}
	return os.WriteFile(path, text, 0o644)
}

// makeOptional lifts the requirement from every field along the path.
func makeOptional(schema *apiextensions.JSONSchemaProps, path ...string) {
	if len(path) == 0 {
		return
	}
	schema.Required = slices.DeleteFunc(schema.Required, func(name string) bool { return name == path[0] })
	field := schema.Properties[path[0]]
	makeOptional(&field, path[1:]...)
	schema.Properties[path[0]] = field
}
