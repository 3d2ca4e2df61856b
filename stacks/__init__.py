"""Short programs that wire the components for a target."""
