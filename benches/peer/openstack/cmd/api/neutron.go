package main

import (
	"encoding/json"
	"fmt"
	"log"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"
)

// neutron holds networks in memory. Like the small peer's backend it adds a line to the file "calls" for each call,
// and an update writes the network's file, whose time tells when the call came.
type neutron struct {
	directory string
	calls     *os.File
	lock      sync.Mutex
	networks  map[string]object
}

func newNeutron(directory string) (*neutron, error) {
	calls, err := os.OpenFile(filepath.Join(directory, "calls"), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	return &neutron{directory: directory, calls: calls, networks: map[string]object{}}, err
}

func (n *neutron) create(w http.ResponseWriter, r *http.Request) {
	var body struct{ Network object }
	if !decode(w, r, &body) {
		return
	}
	n.lock.Lock()
	id := fmt.Sprintf("00000000-0000-4000-8000-%012x", len(n.networks))
	n.networks[id] = newNetwork(id)
	n.lock.Unlock()
	network, _ := n.call("create", id, body.Network)
	reply(w, http.StatusCreated, object{"network": network})
}

func (n *neutron) read(w http.ResponseWriter, r *http.Request) {
	network, status := n.call("read", r.PathValue("id"), nil)
	reply(w, status, object{"network": network})
}

func (n *neutron) update(w http.ResponseWriter, r *http.Request) {
	var body struct{ Network object }
	if !decode(w, r, &body) {
		return
	}
	id := r.PathValue("id")
	network, status := n.call("update", id, body.Network)
	if status == http.StatusOK {
		must(os.WriteFile(filepath.Join(n.directory, "network."+id+".json"), nil, 0o600))
	}
	reply(w, status, object{"network": network})
}

// tag is no update in the log: it is a step of the provider's create, and of an update that is logged as well.
func (n *neutron) tag(w http.ResponseWriter, r *http.Request) {
	var body struct{ Tags []string }
	if !decode(w, r, &body) {
		return
	}
	tags := object{"tags": body.Tags}
	_, status := n.call("tag", r.PathValue("id"), tags)
	reply(w, status, tags)
}

// call logs a call and makes its changes. It returns a copy of the network, and the HTTP status.
func (n *neutron) call(verb, id string, changes object) (object, int) {
	_, err := fmt.Fprintf(n.calls, "%s network %s\n", verb, id)
	must(err)
	n.lock.Lock()
	defer n.lock.Unlock()
	network, found := n.networks[id]
	if !found {
		return nil, http.StatusNotFound
	}
	maps.Copy(network, changes)
	return maps.Clone(network), http.StatusOK
}

// newNetwork has the fields that Neutron shows to a project's member.
func newNetwork(id string) object {
	now := time.Now().UTC().Format(time.RFC3339)
	return object{
		"id": id, "name": "", "description": "", "status": "ACTIVE", "tenant_id": project, "project_id": project,
		"admin_state_up": true, "shared": false, "router:external": false, "port_security_enabled": true,
		"mtu": 1450, "dns_domain": "", "qos_policy_id": nil, "subnets": []string{}, "tags": []string{},
		"availability_zone_hints": []string{}, "availability_zones": []string{"nova"},
		"revision_number": 1, "created_at": now, "updated_at": now,
	}
}

func decode(w http.ResponseWriter, r *http.Request, body any) bool {
	err := json.NewDecoder(r.Body).Decode(body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
	}
	return err == nil
}

// must ends the process, for a call that is missing from the log would falsify a measurement.
func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
