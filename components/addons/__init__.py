"""What is off unless asked for. Nothing else in `components` imports these."""
