name: ml-platform
description: A GPU platform in a project of its own
runtime:
  name: python
  options:
    virtualenv: .venv
