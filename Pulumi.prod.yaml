# A highly available, protected cluster. It previews as it is; before `pulumi up`, put your own
# values in place of the account 111122223333 and the range 203.0.113.0/24.
config:
  aws:region: us-west-2
  pulumi:disable-default-providers: [kubernetes]
  gpuyard:cluster:
    admins:
      - arn:aws:iam::111122223333:role/platform-admins
      - arn:aws:iam::111122223333:role/gpuyard-ci
    apiAccess: [203.0.113.0/24]
    systemNodes: 3
    protect: true
    logRetentionDays: 365
    tags: {environment: prod, owner: ml-platform}
  gpuyard:network:
    zones: [us-west-2a, us-west-2b, us-west-2c]
    nat: per-zone
  gpuyard:addons: {jobset: true, metricsServer: true, monitoring: true}
  gpuyard:pools:
    cpu:    {instanceTypes: [m7i.2xlarge, m7i.4xlarge, m7i.8xlarge], maxCpus: 512}
    shared: {instanceTypes: [g4dn.2xlarge], maxGpus: 8, timeSlices: 6}
    # Two pools, so that one-GPU jobs do not keep four-GPU nodes running.
    a10g:   {instanceTypes: [g5.2xlarge, g5.4xlarge], maxGpus: 16, capacity: [spot, on-demand]}
    a10gx4: {instanceTypes: [g5.12xlarge], maxGpus: 16, capacity: [spot, on-demand]}
    h100:   {instanceTypes: [p5.48xlarge], maxGpus: 32, efa: true, zone: us-west-2a, maxRunTime: 7d}
  gpuyard:teams:
    vision:
      members: [arn:aws:iam::111122223333:role/vision]
      quota: {shared: 12, a10g: 4, a10gx4: 4, h100: 0}
      grants: [s3://datasets-111122223333/images]
      schedules:
        retrain:
          cron: "30 2 * * *"
          timeZone: America/Los_Angeles
          pool: a10g
          image: 111122223333.dkr.ecr.us-west-2.amazonaws.com/gpuyard-prod/vision:v1
          command: python train.py
    speech:
      members: [arn:aws:iam::111122223333:role/speech]
      quota: {shared: 12, a10g: 4, a10gx4: 4}
      workers:
        transcribe:
          pool: a10g
          image: 111122223333.dkr.ecr.us-west-2.amazonaws.com/gpuyard-prod/speech:v1
          maxJobs: 4
      gitops: {repository: "https://git.example.com/ml/speech.git", path: deploy}
    language:
      members:
        - arn:aws:iam::111122223333:role/aws-reserved/sso.amazonaws.com/us-west-2/AWSReservedSSO_Language_0123456789abcdef
      quota: {shared: 6, a10g: 0, a10gx4: 0, h100: 16}
      fileSystem: true
      grants: [s3://datasets-111122223333/text, {repository: base/pytorch}]
    # One person, within an SSO role that many share.
    intern:
      members: [arn:aws:sts::111122223333:assumed-role/AWSReservedSSO_Research_0123456789abcdef/intern@example.com]
      quota: {shared: 0, a10g: 0}
      borrowLimit: 2
