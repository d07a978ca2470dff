// Command provider is the Go upjet controller, with OpenStack's Terraform provider linked in.
package main

import (
	"io"
	"log"

	"upjet.rs/peer/host"
	clusterapis "upjet.rs/peer/openstack/apis/cluster"
	namespacedapis "upjet.rs/peer/openstack/apis/namespaced"
	"upjet.rs/peer/openstack/config"
	cluster "upjet.rs/peer/openstack/internal/controller/cluster"
	namespaced "upjet.rs/peer/openstack/internal/controller/namespaced"
)

func main() {
	// The Terraform provider would log every Read.
	log.SetOutput(io.Discard)
	configured := sessions{metas: map[string]any{}}
	host.Provider{
		Config:     config.Provider,
		Meta:       configured.meta,
		Cluster:    host.Scope{AddToScheme: clusterapis.AddToScheme, Setup: cluster.Setup},
		Namespaced: host.Scope{AddToScheme: namespacedapis.AddToScheme, Setup: namespaced.Setup},
	}.Main()
}
