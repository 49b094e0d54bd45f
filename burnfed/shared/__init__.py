"""What both ends of a federation need."""
