"""Talking to a live cluster: submit, follow, explain, and the conformance checks."""
