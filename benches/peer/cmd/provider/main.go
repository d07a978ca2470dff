// Command provider is the Go upjet controller, with the Terraform provider linked in.
package main

import (
	"encoding/json"

	clusterapis "upjet.rs/peer/apis/cluster"
	namespacedapis "upjet.rs/peer/apis/namespaced"
	"upjet.rs/peer/config"
	"upjet.rs/peer/host"
	cluster "upjet.rs/peer/internal/controller/cluster"
	namespaced "upjet.rs/peer/internal/controller/namespaced"
	"upjet.rs/peer/terraform"
)

func main() {
	host.Provider{
		Config:     config.Provider,
		Meta:       meta,
		Cluster:    host.Scope{AddToScheme: clusterapis.AddToScheme, Setup: cluster.Setup},
		Namespaced: host.Scope{AddToScheme: namespacedapis.AddToScheme, Setup: namespaced.Setup},
	}.Main()
}

func meta(text []byte) (any, error) {
	var block struct{ Directory string }
	if err := json.Unmarshal(text, &block); err != nil {
		return nil, err
	}
	return terraform.Meta(block.Directory)
}
