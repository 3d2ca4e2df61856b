# The sandbox: real controllers, simulated nodes. `make up` deploys it.
config:
  gpuyard:pools:
    cpu:    {instanceTypes: [m7i.2xlarge, m7i.4xlarge], maxCpus: 256, idleTime: 10s}
    a10g:   {instanceTypes: [g5.2xlarge, g5.12xlarge], maxGpus: 16, capacity: [spot, on-demand], idleTime: 10s}
    shared: {instanceTypes: [g4dn.2xlarge], maxGpus: 4, timeSlices: 4, idleTime: 10s}
  gpuyard:teams:
    vision:
      members: [arn:aws:iam::111122223333:role/vision]
      quota: {a10g: 8, shared: 8}
    speech:
      quota: {a10g: 0, shared: 4}
