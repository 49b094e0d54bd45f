"""A hospital: local training, local counts and the one exit."""
