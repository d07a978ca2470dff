// Command generate writes the API types and controllers with Go upjet's pipeline, and the CRDs into the directory
// that its argument names. It runs in the module's root, with goimports on the PATH.
package main

import (
	_ "embed"
	"log"
	"os"

	"github.com/crossplane/upjet/v2/pkg/pipeline"

	"upjet.rs/peer/config"
	"upjet.rs/peer/generator"
)

var (
	//go:embed references.go.tmpl
	references string
	//go:embed configs.go.tmpl
	configs string
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: generate CRD_DIRECTORY")
	}
	root, err := os.Getwd()
	must(err)
	pipeline.Run(config.Provider(config.ClusterRoot), config.Provider(config.NamespacedRoot), root)
	for _, scope := range generator.Scopes("Network", "Database") {
		must(scope.RenderManaged())
		must(scope.Render(references, "cloud/v1alpha1/zz_references.go"))
		must(scope.Render(configs, "v1beta1/zz_configs.go"))
	}
	must(generator.Finish(os.Args[1]))
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
