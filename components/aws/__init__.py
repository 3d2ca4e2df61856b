"""The components that need AWS. Each takes a Site, which says where it is deployed."""
