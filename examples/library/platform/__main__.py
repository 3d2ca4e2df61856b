"""A whole platform, from the pools and teams in the stack file."""

from gpuyard.stacks.program import main

main()
