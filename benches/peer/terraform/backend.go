package terraform

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"sync"
)

// backend keeps each resource in a JSON file, and appends a line such as "read network net-1" to the file "calls"
// for every call, so that tests and benchmarks can count them.
type backend struct {
	directory string
	calls     *os.File
}

// Go upjet configures the provider on every reconcile, so backends are opened once and shared.
var backends sync.Map

func openBackend(directory string) (*backend, error) {
	if known, ok := backends.Load(directory); ok {
		return known.(*backend), nil
	}
	calls, err := os.OpenFile(filepath.Join(directory, "calls"), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	known, _ := backends.LoadOrStore(directory, &backend{directory, calls})
	return known.(*backend), nil
}

// call counts a call and returns the path of the resource's file.
func (b *backend) call(verb, kind, id string) (string, error) {
	_, err := fmt.Fprintln(b.calls, verb, kind, id)
	return filepath.Join(b.directory, kind+"."+url.PathEscape(id)+".json"), err
}

// read returns nil if there is no such resource.
func (b *backend) read(kind, id string) (map[string]any, error) {
	path, err := b.call("read", kind, id)
	if err != nil {
		return nil, err
	}
	text, err := os.ReadFile(path)
	if os.IsNotExist(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var fields map[string]any
	err = json.Unmarshal(text, &fields)
	return fields, err
}

func (b *backend) write(verb, kind, id string, fields map[string]any) error {
	path, err := b.call(verb, kind, id)
	if err != nil {
		return err
	}
	text, err := json.Marshal(fields)
	if err != nil {
		return err
	}
	if err := os.WriteFile(path+".new", text, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

func (b *backend) remove(kind, id string) error {
	path, err := b.call("delete", kind, id)
	if err != nil {
		return err
	}
	return os.Remove(path)
}
