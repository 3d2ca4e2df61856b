# GKE Standard, with a GPU node pool that GKE scales from zero. See docs/existing-cluster.md.
config:
  gpuyard:existing:
    kubeconfig: ~/.kube/config
    context: gke_my-project_us-central1-a_ml
    kubernetes: "1.36"
    installDriver: false # Google's installer does that
    storageClasses: [standard-rwo]
    privateRanges: [34.118.224.0/20] # your cluster's range for Services
    gpuOperatorValues:
      hostPaths: {driverInstallDir: /home/kubernetes/bin/nvidia}
      toolkit:
        installDir: /home/kubernetes/bin/nvidia
        env: [{name: RUNTIME_CONFIG_SOURCE, value: file}]
  gpuyard:pools:
    l4:
      nodeLabels: {cloud.google.com/gke-nodepool: l4}
      maxGpus: 8
      instanceTypes:
        - {name: g2-standard-8, cpus: 8, memoryGib: 32, gpus: 1, gpuModel: l4, price: 0.85}
  gpuyard:teams:
    vision: {groups: [vision@example.com], quota: {l4: 4}}
    speech: {groups: [speech@example.com], quota: {l4: 2}}
