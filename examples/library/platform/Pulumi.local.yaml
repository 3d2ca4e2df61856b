config:
  gpuyard:pools:
    a10g: {instanceTypes: [g5.2xlarge], maxGpus: 4}
  gpuyard:teams:
    vision:
      quota: {a10g: 2}
