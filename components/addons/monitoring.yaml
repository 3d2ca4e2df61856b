# The queries of monitoring.py. Each replica of Kueue and Karpenter may report the same figure, and
# DCGM repeats a GPU's for each pod on it, so raw series are reduced with max and never summed.
rules:
  - record: gpuyard:units_held
    expr: |
      max by (team, pool, resource) (label_replace(label_replace(
        kueue_cluster_queue_resource_usage,
        "team", "$1", "cluster_queue", "team-(.+)"), "pool", "$1", "flavor", "(.+)"))

  - record: gpuyard:gpus_held
    expr: sum by (team, pool) (gpuyard:units_held / on (pool, resource) group_left gpuyard:units_per_gpu)

  # From 0 to 1. A GPU that MIG has split reports only the second metric, once for each partition.
  - record: gpuyard:gpu_busy
    expr: |
      max by (node, UUID, namespace) (DCGM_FI_DEV_GPU_UTIL) / 100
      or on (UUID) avg by (node, UUID, namespace) (DCGM_FI_PROF_GR_ENGINE_ACTIVE)

  - alert: GpuNodeIdle
    expr: max by (node) (gpuyard:gpu_busy) < 0.01
    for: 1h
    labels: {severity: warning}
    annotations:
      summary: No GPU of {{ $labels.node }} has worked for an hour.
      description: Look on it for a forgotten notebook, a hung job or an unused service.

  # Before the janitor deletes the node, after 30 minutes.
  - alert: NodeNeverInitialised
    expr: |
      max by (name, karpenter_sh_nodepool)
        (operator_nodeclaim_status_condition_count{type="Initialized", status!="True"}) > 0
    for: 20m
    labels: {severity: warning}
    annotations:
      summary: NodeClaim {{ $labels.name }} has not initialised in 20 minutes.
      description: It bills without running jobs. Look at the pods in gpu-operator on its node.

  # The XIDs left out are a program's own faults, which the device plugin also ignores.
  - alert: GpuFault
    expr: |
      max by (node, UUID) (
        DCGM_FI_DEV_XID_ERRORS != 0 != 13 != 31 != 43 != 45 != 68 != 109
        or DCGM_FI_DEV_ROW_REMAP_FAILURE > 0
        or increase(DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS[1h]) > 0)
    labels: {severity: critical}
    annotations:
      summary: GPU {{ $labels.UUID }} of {{ $labels.node }} reports a hardware or driver fault.
      description: Check the results of its jobs, and replace the node.

  # A team that holds all of its guarantee and waits for more is busy, not starved.
  - alert: QueueStarved
    expr: |
      max by (cluster_queue, resource) (kueue_cluster_queue_resource_pending{resource=~"nvidia.com/.+"}) > 0
      unless
      sum by (cluster_queue, resource) (max by (cluster_queue, resource, flavor) (kueue_cluster_queue_resource_usage))
      >= clamp_min(sum by (cluster_queue, resource) (max by (cluster_queue, resource, flavor) (kueue_cluster_queue_nominal_quota)), 1)
    for: 1h
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.cluster_queue }} has waited an hour for {{ $labels.resource }}."
      description: It holds none, or less than its guarantee. See why with gpuyard status.

cost:
  by node:
    record: gpuyard:dollars_per_hour
    expr: |
      sum by (team) (label_replace(
        max by (node, label_gpuyard_dev_team, label_gpuyard_dev_pool, label_node_kubernetes_io_instance_type) (kube_node_labels)
        * on (label_gpuyard_dev_pool, label_node_kubernetes_io_instance_type) group_left gpuyard:node_dollars_per_hour,
        "team", "$1", "label_gpuyard_dev_team", "(.+)"))
  by share:
    record: gpuyard:dollars_per_hour
    expr: sum by (team) (gpuyard:units_held * on (pool, resource) group_left gpuyard:unit_dollars_per_hour)

panels:
  - title: GPU-hours
    total: true
    legend: "{{team}}"
    expr: sum by (team) (sum_over_time(gpuyard:gpus_held[$__range:1m])) / 60
  - title: Cost at on-demand prices
    total: true
    unit: currencyUSD
    legend: "{{team}}"
    expr: sum by (team) (sum_over_time(gpuyard:dollars_per_hour[$__range:1m])) / 60
  - title: GPUs held
    legend: "{{team}} in {{pool}}"
    expr: gpuyard:gpus_held
  - title: Cost per hour
    unit: currencyUSD
    legend: "{{team}}"
    expr: gpuyard:dollars_per_hour
  - title: How busy the held GPUs are
    unit: percentunit
    legend: "{{namespace}}"
    expr: avg by (namespace) (gpuyard:gpu_busy{namespace=~"team-.+"})
  - title: GPU memory in use
    unit: mbytes
    legend: "{{namespace}}"
    expr: sum by (namespace) (max by (namespace, UUID, GPU_I_ID) (DCGM_FI_DEV_FB_USED{namespace=~"team-.+"}))
  - title: Jobs waiting
    legend: "{{cluster_queue}}"
    expr: sum by (cluster_queue) (max by (cluster_queue, status) (kueue_pending_workloads))
  - title: Wait for quota, 90th percentile over an hour
    unit: s
    legend: "{{cluster_queue}}"
    expr: histogram_quantile(0.9, sum by (cluster_queue, le) (rate(kueue_admission_wait_time_seconds_bucket[1h])))
  - title: GPUs and slices launched
    legend: "{{nodepool}}"
    expr: max by (nodepool, resource_type) (karpenter_nodepools_usage{resource_type=~"nvidia.+"}) > 0
  - title: How busy each node's GPUs are
    unit: percentunit
    legend: "{{node}}"
    expr: avg by (node) (gpuyard:gpu_busy)
