// Command provider is the Go upjet controller, with the Terraform provider linked in.
package main

import (
	"errors"
	"flag"
	"log"
	"log/slog"
	"os"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/feature"
	"github.com/crossplane/crossplane-runtime/v2/pkg/logging"
	"github.com/crossplane/crossplane-runtime/v2/pkg/ratelimiter"
	"github.com/crossplane/upjet/v2/pkg/controller"
	"github.com/go-logr/logr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	clusterapis "upjet.rs/peer/apis/cluster"
	cluster "upjet.rs/peer/apis/cluster/v1beta1"
	namespacedapis "upjet.rs/peer/apis/namespaced"
	namespaced "upjet.rs/peer/apis/namespaced/v1beta1"
	"upjet.rs/peer/config"
	clustercontrollers "upjet.rs/peer/internal/controller/cluster"
	namespacedcontrollers "upjet.rs/peer/internal/controller/namespaced"
)

// controller-runtime adds --kubeconfig.
var (
	poll           = flag.Duration("poll", 10*time.Minute, "how often each resource is read")
	rate           = flag.Int("max-reconcile-rate", 100, "reconciles a second, for each scope")
	workers        = flag.Int("max-concurrent-reconciles", 100, "workers for each kind")
	metricsAddress = flag.String("metrics-bind-address", "0", "where to serve metrics, or 0 for nowhere")
	debug          = flag.Bool("debug", false, "log each reconcile")
)

func main() {
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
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
	if err := errors.Join(clusterapis.AddToScheme(manager.GetScheme()), namespacedapis.AddToScheme(manager.GetScheme())); err != nil {
		return err
	}
	inCluster, inNamespaces := options(config.ClusterRoot), options(config.NamespacedRoot)
	if err := errors.Join(
		clustercontrollers.Setup(manager, inCluster),
		namespacedcontrollers.Setup(manager, inNamespaces),
		countUsers(manager, inCluster, cluster.SchemeBuilder.GroupVersion.WithKind("ProviderConfig"),
			&cluster.ProviderConfig{}, &cluster.ProviderConfigUsage{}),
		countUsers(manager, inNamespaces, namespaced.SchemeBuilder.GroupVersion.WithKind("ClusterProviderConfig"),
			&namespaced.ClusterProviderConfig{}, &namespaced.ProviderConfigUsage{}),
	); err != nil {
		return err
	}
	return manager.Start(ctrl.SetupSignalHandler())
}

func options(root string) (o controller.Options) {
	o.Logger = logging.NewLogrLogger(ctrl.Log)
	o.PollInterval, o.PollJitter = *poll, *poll/20
	o.GlobalRateLimiter = ratelimiter.NewGlobal(*rate)
	o.MaxConcurrentReconciles = *workers
	o.Features = &feature.Flags{}
	o.Features.Enable(feature.EnableBetaManagementPolicies)
	o.Provider = config.Provider(root)
	o.OperationTrackerStore = controller.NewOperationStore(o.Logger)
	o.SetupFn = setup
	return o
}
