// Command plugin serves the Terraform provider over the plugin protocol.
package main

import (
	"github.com/hashicorp/terraform-plugin-sdk/v2/plugin"

	"upjet.rs/peer/terraform"
)

func main() {
	plugin.Serve(&plugin.ServeOpts{ProviderFunc: terraform.Provider})
}
