// Package features holds the flags that the generated controllers ask about.
package features

import "github.com/crossplane/crossplane-runtime/v2/pkg/feature"

// EnableBetaManagementPolicies makes the controllers honour spec.managementPolicies.
const EnableBetaManagementPolicies = feature.EnableBetaManagementPolicies
