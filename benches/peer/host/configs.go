package host

import (
	"context"
	"errors"

	"github.com/crossplane/crossplane-runtime/v2/pkg/reconciler/providerconfig"
	"github.com/crossplane/crossplane-runtime/v2/pkg/resource"
	"github.com/crossplane/upjet/v2/pkg/controller"
	upjet "github.com/crossplane/upjet/v2/pkg/terraform"
	"k8s.io/apimachinery/pkg/runtime/schema"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	cluster "upjet.rs/peer/apis/cluster/v1beta1"
	namespaced "upjet.rs/peer/apis/namespaced/v1beta1"
)

// setup gives a managed resource the provider that its provider config describes.
func (p Provider) setup(ctx context.Context, kube client.Client, managed resource.Managed) (upjet.Setup, error) {
	credentials, err := useConfig(ctx, kube, managed)
	if err != nil {
		return upjet.Setup{}, err
	}
	block, err := resource.CommonCredentialExtractor(ctx, credentials.Source, kube, credentials.CommonCredentialSelectors)
	if err != nil {
		return upjet.Setup{}, err
	}
	meta, err := p.Meta(block)
	return upjet.Setup{Meta: meta}, err
}

// useConfig reads the provider config of a managed resource, and records the usage.
func useConfig(ctx context.Context, kube client.Client, managed resource.Managed) (cluster.Credentials, error) {
	if legacy, ok := managed.(resource.LegacyManaged); ok {
		var config cluster.ProviderConfig
		if err := kube.Get(ctx, client.ObjectKey{Name: legacy.GetProviderConfigReference().Name}, &config); err != nil {
			return cluster.Credentials{}, err
		}
		usages := resource.NewLegacyProviderConfigUsageTracker(kube, &cluster.ProviderConfigUsage{})
		return config.Spec.Credentials, usages.Track(ctx, legacy)
	}
	modern := managed.(resource.ModernManaged)
	if modern.GetProviderConfigReference().Kind != "ClusterProviderConfig" {
		return cluster.Credentials{}, errors.New("a namespaced object must use a ClusterProviderConfig")
	}
	var config namespaced.ClusterProviderConfig
	if err := kube.Get(ctx, client.ObjectKey{Name: modern.GetProviderConfigReference().Name}, &config); err != nil {
		return cluster.Credentials{}, err
	}
	usages := resource.NewProviderConfigUsageTracker(kube, &namespaced.ProviderConfigUsage{})
	return cluster.Credentials(config.Spec.Credentials), usages.Track(ctx, modern)
}

// countUsers starts the controller that keeps provider configs of this kind from going while they are in use.
func countUsers(manager ctrl.Manager, o controller.Options, kind schema.GroupVersionKind, config, usage client.Object) error {
	group := kind.GroupVersion()
	kinds := resource.ProviderConfigKinds{
		Config:    kind,
		Usage:     group.WithKind("ProviderConfigUsage"),
		UsageList: group.WithKind("ProviderConfigUsageList"),
	}
	return ctrl.NewControllerManagedBy(manager).
		Named(providerconfig.ControllerName(kind.GroupKind().String())).
		WithOptions(o.ForControllerRuntime()).
		For(config).
		Watches(usage, inWaves(&resource.EnqueueRequestForProviderConfig{})).
		Complete(providerconfig.NewReconciler(manager, kinds, providerconfig.WithLogger(o.Logger)))
}
