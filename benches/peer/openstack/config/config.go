// Package config tells Go upjet how to serve OpenStack's networks.
package config

import (
	"fmt"

	"github.com/crossplane/upjet/v2/pkg/config"
	"github.com/terraform-provider-openstack/terraform-provider-openstack/v3/openstack"
)

const network = "openstack_networking_network_v2"

// Provider returns the configuration for the scope with this root group.
func Provider(root string) *config.Provider {
	// In no-fork mode upjet takes only the types' names from the JSON schema, and the rest from the Go one.
	names := fmt.Sprintf(`{"format_version": "1.0", "provider_schemas": {"openstack": {"resource_schemas": {%q: %s}}}}`,
		network, `{"block": {"attributes": {"id": {"type": "string", "computed": true}}}}`)
	provider := config.NewProvider([]byte(names), "openstack", "upjet.rs/peer/openstack", []byte("{}"),
		config.WithRootGroup(root),
		config.WithIncludeList(nil),
		config.WithTerraformPluginSDKIncludeList([]string{".+"}),
		config.WithTerraformProvider(openstack.Provider()),
		// The feature flags and the provider configs are the small peer's.
		config.WithFeaturesPackage("../internal/features"),
		config.WithBasePackages(config.BasePackages{}),
	)
	provider.AddResourceConfigurator(network, func(r *config.Resource) {
		// With the small peer's names, one benchmark drives both.
		r.ShortGroup, r.Kind = "cloud", "Network"
		r.ExternalName = config.IdentifierFromProvider
		// The stand-in answers at once, and async operations cost more reconciles and writes.
		r.UseAsync = false
	})
	provider.ConfigureResources()
	return provider
}
