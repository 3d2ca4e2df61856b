# A small cluster that deploys as it is. Its API is open to the address that runs `pulumi up`,
# and whoever creates it can act as each team until the team lists members.
config:
  aws:region: us-west-2
  pulumi:disable-default-providers: [kubernetes]
  gpuyard:cluster:
    systemNodeType: m7i.large
    logRetentionDays: 14
    tags: {environment: dev}
  gpuyard:pools:
    cpu:    {instanceTypes: [m7i.2xlarge, m7i.4xlarge], maxCpus: 64}
    a10g:   {instanceTypes: [g5.2xlarge], maxGpus: 4, capacity: [spot, on-demand]}
    shared: {instanceTypes: [g4dn.2xlarge], maxGpus: 3, timeSlices: 6}
  gpuyard:teams:
    vision:
      quota: {a10g: 2, shared: 6}
    speech:
      quota: {a10g: 0, shared: 6}
