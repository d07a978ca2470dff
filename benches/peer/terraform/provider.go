// Package terraform is a small Terraform provider whose cloud is a directory.
package terraform

import (
	"context"
	"crypto/rand"
	"strings"

	"github.com/hashicorp/terraform-plugin-sdk/v2/diag"
	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"
)

// The resource types.
const (
	Network  = "peer_cloud_network"
	Database = "peer_cloud_database"
)

type fields = map[string]*schema.Schema

// Provider returns a provider that is not configured yet.
func Provider() *schema.Provider {
	return &schema.Provider{
		Schema:       fields{"directory": {Type: schema.TypeString, Required: true}},
		ResourcesMap: map[string]*schema.Resource{Network: network(), Database: database()},
		ConfigureContextFunc: func(_ context.Context, d *schema.ResourceData) (any, diag.Diagnostics) {
			meta, err := Meta(d.Get("directory").(string))
			return meta, diag.FromErr(err)
		},
	}
}

// Meta returns what configuring the provider with this directory gives to its resources.
func Meta(directory string) (any, error) {
	return openBackend(directory)
}

// A network gets its ID from the backend.
func network() *schema.Resource {
	assign := func(d *schema.ResourceData) error {
		d.SetId("net-" + strings.ToLower(rand.Text()[:12]))
		return d.Set("zone", "zone-a")
	}
	return resource("network", assign, fields{
		"cidr":        {Type: schema.TypeString, Required: true, ForceNew: true},
		"description": {Type: schema.TypeString, Optional: true},
		"mtu":         {Type: schema.TypeInt, Optional: true, Default: 1500},
		"zone":        {Type: schema.TypeString, Computed: true},
		"tags":        {Type: schema.TypeMap, Optional: true, Elem: text()},
	})
}

// A database is known by its name. Its password and token cannot be read back.
func database() *schema.Resource {
	assign := func(d *schema.ResourceData) error {
		d.SetId(d.Get("name").(string))
		return d.Set("token", rand.Text())
	}
	return resource("database", assign, fields{
		"name":       {Type: schema.TypeString, Required: true, ForceNew: true},
		"network_id": {Type: schema.TypeString, Optional: true, ForceNew: true},
		"size":       {Type: schema.TypeInt, Optional: true, Default: 10},
		"policy":     {Type: schema.TypeString, Optional: true},
		"readers":    {Type: schema.TypeList, Optional: true, Elem: text()},
		"password":   {Type: schema.TypeString, Optional: true, Sensitive: true},
		"token":      {Type: schema.TypeString, Computed: true, Sensitive: true},
		"tags":       {Type: schema.TypeMap, Optional: true, Elem: text()},
		"backup": {Type: schema.TypeList, Optional: true, MaxItems: 1, Elem: &schema.Resource{Schema: fields{
			"days":   {Type: schema.TypeInt, Required: true},
			"window": {Type: schema.TypeString, Optional: true, Default: "night"},
		}}},
	})
}

func text() *schema.Schema {
	return &schema.Schema{Type: schema.TypeString}
}

// resource stores all of its fields, and reads back those that are not sensitive. A new one gets its ID from assign.
func resource(kind string, assign func(*schema.ResourceData) error, all fields) *schema.Resource {
	write := func(verb string, d *schema.ResourceData, meta any) diag.Diagnostics {
		values := map[string]any{}
		for name := range all {
			values[name] = d.Get(name)
		}
		return diag.FromErr(meta.(*backend).write(verb, kind, d.Id(), values))
	}
	return &schema.Resource{
		Schema:   all,
		Importer: &schema.ResourceImporter{StateContext: schema.ImportStatePassthroughContext},
		CreateContext: func(_ context.Context, d *schema.ResourceData, meta any) diag.Diagnostics {
			if err := assign(d); err != nil {
				return diag.FromErr(err)
			}
			return write("create", d, meta)
		},
		ReadContext: func(_ context.Context, d *schema.ResourceData, meta any) diag.Diagnostics {
			values, err := meta.(*backend).read(kind, d.Id())
			if values == nil && err == nil {
				d.SetId("")
			}
			for name, value := range values {
				if err == nil && !all[name].Sensitive {
					err = d.Set(name, value)
				}
			}
			return diag.FromErr(err)
		},
		UpdateContext: func(_ context.Context, d *schema.ResourceData, meta any) diag.Diagnostics {
			return write("update", d, meta)
		},
		DeleteContext: func(_ context.Context, d *schema.ResourceData, meta any) diag.Diagnostics {
			return diag.FromErr(meta.(*backend).remove(kind, d.Id()))
		},
	}
}
