name: sliced-gpus
description: Time-sliced GPUs that scale from zero, on a cluster that already has Karpenter
runtime:
  name: python
  options:
    virtualenv: .venv
