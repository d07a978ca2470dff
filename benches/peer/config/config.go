// Package config tells Go upjet how to serve the Terraform provider. provider.yaml says the same to ours.
package config

import (
	"fmt"

	"github.com/crossplane/upjet/v2/pkg/config"

	"upjet.rs/peer/terraform"
)

// The roots of the API groups.
const (
	ClusterRoot    = "peer.example.org"
	NamespacedRoot = "peer.m.example.org"
)

// Provider returns the configuration for the scope with this root group.
func Provider(root string) *config.Provider {
	// In no-fork mode upjet takes only the types' names from the JSON schema, and the rest from the Go one.
	names := fmt.Sprintf(`{"format_version": "1.0", "provider_schemas": {"peer": {"resource_schemas": {%q: %[3]s, %[2]q: %[3]s}}}}`,
		terraform.Network, terraform.Database, `{"block": {"attributes": {"id": {"type": "string", "computed": true}}}}`)
	provider := config.NewProvider([]byte(names), "peer", "upjet.rs/peer", []byte("{}"),
		config.WithRootGroup(root),
		config.WithIncludeList(nil),
		config.WithTerraformPluginSDKIncludeList([]string{".+"}),
		config.WithTerraformProvider(terraform.Provider()),
		config.WithFeaturesPackage("internal/features"),
		config.WithBasePackages(config.BasePackages{APIVersion: []string{"v1beta1"}}),
		config.WithSchemaTraversers(&config.SingletonListEmbedder{}),
	)
	provider.AddResourceConfigurator(terraform.Network, func(r *config.Resource) {
		r.ExternalName = config.IdentifierFromProvider
		// Its operations are instant, and async ones cost more reconciles and writes.
		r.UseAsync = false
	})
	provider.AddResourceConfigurator(terraform.Database, func(r *config.Resource) {
		r.References["network_id"] = config.Reference{TerraformName: terraform.Network}
		r.TerraformConversions = append(r.TerraformConversions, config.NewTFSingletonConversion())
	})
	provider.ConfigureResources()
	return provider
}
