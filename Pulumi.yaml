name: gpuyard
description: A shared GPU cluster for ML teams
runtime:
  name: python
  options:
    virtualenv: .venv
