"""What resources mean: the nodes of a pool, the slices of a GPU, the grants of a policy."""
