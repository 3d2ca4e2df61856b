name: robotics
description: A team that joins a platform from a stack of its own
runtime:
  name: python
  options:
    virtualenv: .venv
