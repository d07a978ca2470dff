// Package generator completes what Go upjet's pipeline writes. It works in the current directory, a module's root.
package generator

import (
	"bytes"
	_ "embed"
	"errors"
	"go/format"
	"os"
	"path/filepath"
	"text/template"

	"sigs.k8s.io/controller-tools/pkg/crd"
	"sigs.k8s.io/controller-tools/pkg/deepcopy"
	"sigs.k8s.io/controller-tools/pkg/genall"

	"upjet.rs/peer/config"
)

//go:embed managed.go.tmpl
var managed string

// A Scope is the cluster-scoped or the namespaced half of a provider's API, and the data of a template.
type Scope struct {
	Directory, Root string
	Namespaced      bool
	Kinds, Configs  []string
}

// Scopes returns both scopes of a provider with these managed kinds.
func Scopes(kinds ...string) []Scope {
	return []Scope{
		{"apis/cluster", config.ClusterRoot, false, kinds, []string{"ProviderConfig"}},
		{"apis/namespaced", config.NamespacedRoot, true, kinds, []string{"ProviderConfig", "ClusterProviderConfig"}},
	}
}

// RenderManaged writes the methods that make the pipeline's types managed resources.
func (s Scope) RenderManaged() error {
	return s.Render(managed, "cloud/v1alpha1/zz_managed.go")
}

// Render writes the Go file with this name in the scope's directory.
func (s Scope) Render(source, name string) error {
	var text bytes.Buffer
	if err := template.Must(template.New(name).Parse(source)).Execute(&text, s); err != nil {
		return err
	}
	code, err := format.Source(text.Bytes())
	if err != nil {
		return err
	}
	path := filepath.Join(s.Directory, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, code, 0o644)
}

// Finish writes the deep copies of all API types, and their CRDs into this directory.
func Finish(crdDirectory string) error {
	allowFloats := true
	var copies, definitions genall.Generator = deepcopy.Generator{}, crd.Generator{AllowDangerousTypes: &allowFloats}
	runtime, err := genall.Generators{&copies, &definitions}.ForRoots("./apis/...")
	if err != nil {
		return err
	}
	runtime.OutputRules.Default = genall.OutputArtifacts{Config: genall.OutputToDirectory(crdDirectory)}
	if failed := runtime.Run(); failed {
		return errors.New("cannot generate the CRDs")
	}
	return nil
}
