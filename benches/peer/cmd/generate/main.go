// Command generate writes the API types and controllers with Go upjet's pipeline, and the CRDs into the directory
// that its argument names. It runs in the module's root, with goimports on the PATH.
package main

import (
	"bytes"
	_ "embed"
	"go/format"
	"log"
	"os"
	"path/filepath"
	"text/template"

	"github.com/crossplane/upjet/v2/pkg/pipeline"
	"sigs.k8s.io/controller-tools/pkg/crd"
	"sigs.k8s.io/controller-tools/pkg/deepcopy"
	"sigs.k8s.io/controller-tools/pkg/genall"

	"upjet.rs/peer/config"
)

var (
	// The methods that make the pipeline's types managed resources.
	//go:embed managed.go.tmpl
	managed string
	//go:embed configs.go.tmpl
	configs string
)

type scope struct {
	Directory, Root string
	Namespaced      bool
	Kinds, Configs  []string
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: generate CRD_DIRECTORY")
	}
	root, err := os.Getwd()
	must(err)
	pipeline.Run(config.Provider(config.ClusterRoot), config.Provider(config.NamespacedRoot), root)
	kinds := []string{"Network", "Database"}
	for _, s := range []scope{
		{"apis/cluster", config.ClusterRoot, false, kinds, []string{"ProviderConfig"}},
		{"apis/namespaced", config.NamespacedRoot, true, kinds, []string{"ProviderConfig", "ClusterProviderConfig"}},
	} {
		render(managed, s, "cloud/v1alpha1/zz_managed.go")
		render(configs, s, "v1beta1/zz_configs.go")
	}

	allowFloats := true
	var copies, definitions genall.Generator = deepcopy.Generator{}, crd.Generator{AllowDangerousTypes: &allowFloats}
	runtime, err := genall.Generators{&copies, &definitions}.ForRoots("./apis/...")
	must(err)
	runtime.OutputRules.Default = genall.OutputArtifacts{Config: genall.OutputToDirectory(os.Args[1])}
	if failed := runtime.Run(); failed {
		os.Exit(1)
	}
}

func render(source string, s scope, name string) {
	var text bytes.Buffer
	must(template.Must(template.New(name).Parse(source)).Execute(&text, s))
	code, err := format.Source(text.Bytes())
	must(err)
	path := filepath.Join(s.Directory, name)
	must(os.MkdirAll(filepath.Dir(path), 0o755))
	must(os.WriteFile(path, code, 0o644))
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
