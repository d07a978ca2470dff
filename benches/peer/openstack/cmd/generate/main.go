// Command generate writes the API types and controllers with Go upjet's pipeline, and the CRDs into the directory
// that its argument names. It runs in the module's root, with goimports on the PATH.
package main

import (
	"log"
	"os"

	"github.com/crossplane/upjet/v2/pkg/pipeline"

	peer "upjet.rs/peer/config"
	"upjet.rs/peer/generator"
	"upjet.rs/peer/openstack/config"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: generate CRD_DIRECTORY")
	}
	if err := generate(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func generate(crdDirectory string) error {
	root, err := os.Getwd()
	if err != nil {
		return err
	}
	pipeline.Run(config.Provider(peer.ClusterRoot), config.Provider(peer.NamespacedRoot), root)
	for _, scope := range generator.Scopes("Network") {
		if err := scope.RenderManaged(); err != nil {
			return err
		}
	}
	return generator.Finish(crdDirectory)
}
