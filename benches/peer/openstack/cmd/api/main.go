// Command api stands in for the parts of OpenStack that a network needs: Keystone's tokens and Neutron's networks.
// It listens on a free loopback port, and keeps its log in the directory that its argument names.
package main

import (
	"encoding/json"
	"log"
	"net"
	"net/http"
	"os"
	"time"
)

type object = map[string]any

const project = "5f1c0e4a9d3b4c7e8a2f6b1d0c9e7a35"

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: api DIRECTORY")
	}
	networks, err := newNeutron(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	base := "http://" + listener.Addr().String()

	routes := http.NewServeMux()
	routes.HandleFunc("GET /ready", func(http.ResponseWriter, *http.Request) {})
	routes.HandleFunc("POST /identity/v3/auth/tokens", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-Subject-Token", "fake-token")
		reply(w, http.StatusCreated, token(base+"/network/"))
	})
	routes.HandleFunc("GET /network/{$}", func(w http.ResponseWriter, _ *http.Request) {
		reply(w, http.StatusOK, object{"versions": []object{{"id": "v2.0", "status": "CURRENT"}}})
	})
	routes.HandleFunc("POST /network/v2.0/networks", networks.create)
	routes.HandleFunc("GET /network/v2.0/networks/{id}", networks.read)
	routes.HandleFunc("PUT /network/v2.0/networks/{id}", networks.update)
	routes.HandleFunc("PUT /network/v2.0/networks/{id}/tags", networks.tag)
	routes.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		log.Printf("not implemented: %s %s", r.Method, r.URL)
		w.WriteHeader(http.StatusNotImplemented)
	})
	log.Fatal(http.Serve(listener, routes))
}

// token is what Keystone grants to anyone, with a catalog of one service.
func token(neutronURL string) object {
	endpoint := object{"interface": "public", "region": "RegionOne", "region_id": "RegionOne", "url": neutronURL}
	return object{"token": object{
		"expires_at": time.Now().Add(24 * time.Hour).UTC().Format(time.RFC3339),
		"project":    object{"id": project, "name": "platform"},
		"catalog":    []object{{"type": "network", "name": "neutron", "endpoints": []object{endpoint}}},
	}}
}

func reply(w http.ResponseWriter, status int, body object) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	if err := json.NewEncoder(w).Encode(body); err != nil {
		log.Print(err)
	}
}
