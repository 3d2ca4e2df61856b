# One GPU server that is its own cluster. See docs/existing-cluster.md.
#
#   kubectl label node NAME example.com/gpus=true example.com/cpus=true
config:
  gpuyard:existing:
    kubeconfig: ~/.kube/config
    kubernetes: "1.33"
  gpuyard:sharing: {idleQuota: true} # the GPUs are paid for, so none should idle
  gpuyard:pools:
    l40s:
      nodeLabels: {example.com/gpus: "true"}
      maxGpus: 4
      instanceTypes:
        - {name: server, cpus: 64, memoryGib: 512, gpus: 4, gpuModel: l40s, price: 0}
    cpu: # the part of the same server that jobs without a GPU may fill
      nodeLabels: {example.com/cpus: "true"}
      maxCpus: 16
      instanceTypes:
        - {name: server-part, cpus: 16, memoryGib: 64, price: 0}
  gpuyard:teams:
    vision: {quota: {l40s: 2}}
    speech: {quota: {l40s: 2}}
