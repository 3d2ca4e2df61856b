"""The `gpuyard` command: parsing and printing only."""
