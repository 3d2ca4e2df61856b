"""A CrossGuard pack for GPU clusters, and the capture of a stack under mocks."""
