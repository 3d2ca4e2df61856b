"""The real control loops on one machine, with simulated nodes."""
