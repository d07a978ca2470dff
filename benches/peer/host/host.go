// Package host runs generated controllers in one manager, with the provider configs that all peers share.
package host

import (
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/feature"
	"github.com/crossplane/crossplane-runtime/v2/pkg/logging"
	"github.com/crossplane/crossplane-runtime/v2/pkg/ratelimiter"
	upjet "github.com/crossplane/upjet/v2/pkg/config"
	"github.com/crossplane/upjet/v2/pkg/controller"
	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	cluster "upjet.rs/peer/apis/cluster/v1beta1"
	namespaced "upjet.rs/peer/apis/namespaced/v1beta1"
	"upjet.rs/peer/config"
)

// controller-runtime adds --kubeconfig.
var (
	poll           = flag.Duration("poll", 10*time.Minute, "how often each resource is read")
	rate           = flag.Int("max-reconcile-rate", 100, "reconciles a second, for each scope")
	workers        = flag.Int("max-concurrent-reconciles", 100, "workers for each kind")
	metricsAddress = flag.String("metrics-bind-address", "0", "where to serve metrics, or 0 for nowhere")
	debug          = flag.Bool("debug", false, "log each reconcile")
)

// A Provider is a Terraform provider and the code that was generated for it.
type Provider struct {
	// Config returns Go upjet's configuration for the scope with this root group.
	Config func(root string) *upjet.Provider
	// Meta returns what the resources get from a provider that is configured with this JSON block.
	Meta                func(block []byte) (any, error)
	Cluster, Namespaced Scope
}

// A Scope is the generated code of the cluster-scoped or the namespaced kinds.
type Scope struct {
	AddToScheme func(*runtime.Scheme) error
	Setup       func(ctrl.Manager, controller.Options) error
}

// Main parses the flags, and serves until a signal comes.
func (p Provider) Main() {
	flag.Parse()
	if err := p.run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func (p Provider) run() error {
	level := slog.LevelInfo
	if *debug {
		level = slog.LevelInfo - 1
	}
	ctrl.SetLogger(logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level})))
	rest, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	manager, err := ctrl.NewManager(ratelimiter.LimitRESTConfig(rest, *rate), ctrl.Options{
		Cache:   cache.Options{DefaultTransform: cache.TransformStripManagedFields()},
		Metrics: metrics.Options{BindAddress: *metricsAddress},
	})
	if err != nil {
		return err
	}
	types := runtime.NewSchemeBuilder(
		cluster.SchemeBuilder.AddToScheme, p.Cluster.AddToScheme,
		namespaced.SchemeBuilder.AddToScheme, p.Namespaced.AddToScheme,
	)
	if err := types.AddToScheme(manager.GetScheme()); err != nil {
		return err
	}
	inCluster, inNamespaces := p.options(config.ClusterRoot), p.options(config.NamespacedRoot)
	if err := errors.Join(
		p.Cluster.Setup(manager, inCluster),
		p.Namespaced.Setup(manager, inNamespaces),
		countUsers(manager, inCluster, cluster.SchemeBuilder.GroupVersion.WithKind("ProviderConfig"),
			&cluster.ProviderConfig{}, &cluster.ProviderConfigUsage{}),
		countUsers(manager, inNamespaces, namespaced.SchemeBuilder.GroupVersion.WithKind("ClusterProviderConfig"),
			&namespaced.ClusterProviderConfig{}, &namespaced.ProviderConfigUsage{}),
	); err != nil {
		return err
	}
	return manager.Start(ctrl.SetupSignalHandler())
}

func (p Provider) options(root string) (o controller.Options) {
	o.Logger = logging.NewLogrLogger(ctrl.Log)
	o.PollInterval, o.PollJitter = *poll, *poll/20
	o.GlobalRateLimiter = ratelimiter.NewGlobal(*rate)
	o.MaxConcurrentReconciles = *workers
	o.Features = &feature.Flags{}
	o.Features.Enable(feature.EnableBetaManagementPolicies)
	o.Provider = p.Config(root)
	o.OperationTrackerStore = controller.NewOperationStore(o.Logger)
	o.SetupFn = p.setup
	return o
}
