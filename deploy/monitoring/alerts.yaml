# Prometheus alert rules for upjet providers. Each provider should be scraped under a job of its own.
groups:
  - name: upjet
    rules:
      - alert: UpjetNoActiveReplica
        expr: max by (job) (upjet_active) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of {{ $labels.job }} holds its Lease, so nothing is reconciled.
          description: The replicas' logs name the holder of the Lease, or say why it cannot be renewed.

      - alert: UpjetResourcesNotSynced
        expr: sum by (job, gvk) (crossplane_managed_resource_exists - crossplane_managed_resource_synced) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} objects of {{ $labels.gvk }} are failing or paused."
          description: Their Synced condition gives the cause.

      - alert: UpjetResourcesNotReady
        expr: sum by (job, gvk) (crossplane_managed_resource_exists - crossplane_managed_resource_ready) > 0
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} objects of {{ $labels.gvk }} are not ready."
          description: Their conditions and events say what they wait for.

      - alert: UpjetUpdateLoop
        expr: sum by (job, gvk) (upjet_loop_guard_objects) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Updates of {{ $value }} objects of {{ $labels.gvk }} do not take effect.
          description: Their Synced condition names the fields. Correct them, or list them in upjet.rs/ignore-changes.

      - alert: UpjetDriftChecksLate
        expr: >-
          histogram_quantile(0.9, sum by (job, le) (rate(upjet_resource_reconcile_delay_seconds_bucket[30m]))) > 300
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} checks for drift {{ $value | humanizeDuration }} late."
          description: Raise --max-concurrent-reconciles or --poll, or add replicas with --sharding.

      - alert: UpjetPluginFailing
        expr: >-
          sum by (job) (increase(upjet_plugin_crashes_total[15m]) + increase(upjet_plugin_failed_starts_total[15m])) > 3
        labels: {severity: warning}
        annotations:
          summary: Plugin processes of {{ $labels.job }} keep crashing or fail to start.
          description: The provider's log has the cause. Check its memory limit and provider configs.

      - alert: UpjetPluginPoolFull
        expr: max by (job) (upjet_plugin_waiting_configs) > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: Provider configs of {{ $labels.job }} keep waiting for a plugin process.
          description: Raise --max-plugins if there is memory for more processes.
