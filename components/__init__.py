"""Pulumi components, one to a file, each usable alone."""
