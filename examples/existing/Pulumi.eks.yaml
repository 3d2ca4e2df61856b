# EKS, with managed node groups that Cluster Autoscaler scales. See docs/existing-cluster.md.
config:
  gpuyard:existing:
    kubeconfig: ~/.kube/config
    context: ml
    kubernetes: "1.36"
    installDriver: false # the AL2023 NVIDIA image has both
    installToolkit: false
    storageClasses: [gp3]
  gpuyard:pools:
    cpu:
      nodeLabels: {eks.amazonaws.com/nodegroup: cpu}
      instanceTypes: [m7i.2xlarge]
      maxCpus: 64
    a10g:
      nodeLabels: {eks.amazonaws.com/nodegroup: a10g}
      instanceTypes: [g5.2xlarge]
      maxGpus: 8
  gpuyard:teams:
    # Give each team's access entries the Kubernetes group gpuyard:team:<name>.
    vision: {quota: {a10g: 4}}
    speech: {quota: {a10g: 2}}
