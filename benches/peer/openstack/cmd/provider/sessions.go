package main

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"

	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"
	"github.com/hashicorp/terraform-plugin-sdk/v2/terraform"
	"github.com/terraform-provider-openstack/terraform-provider-openstack/v3/openstack"
)

// sessions configures the Terraform provider once for each provider block, as a plugin is configured once. Doing so
// in each reconcile would charge Go upjet for a new token and a new connection with every poll.
type sessions struct {
	lock  sync.Mutex
	metas map[string]any
}

func (s *sessions) meta(text []byte) (any, error) {
	s.lock.Lock()
	defer s.lock.Unlock()
	if meta, found := s.metas[string(text)]; found {
		return meta, nil
	}
	var block map[string]any
	if err := json.Unmarshal(text, &block); err != nil {
		return nil, err
	}
	provider := openstack.Provider()
	shape := schema.InternalMap(provider.Schema).CoreConfigSchema()
	value, err := schema.JSONMapToStateValue(block, shape)
	if err != nil {
		return nil, err
	}
	config := terraform.NewResourceConfigShimmed(value, shape)
	// The provider looks at the raw block, to tell false from unset.
	config.CtyValue = value
	// The session outlives the reconcile that asks for it first.
	if problems := provider.Configure(context.Background(), config); problems.HasError() {
		return nil, fmt.Errorf("cannot configure the provider: %v", problems)
	}
	s.metas[string(text)] = provider.Meta()
	return provider.Meta(), nil
}
