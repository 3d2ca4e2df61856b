"""What a platform is: its spec, names and arithmetic. Plain Python, with no Pulumi."""
