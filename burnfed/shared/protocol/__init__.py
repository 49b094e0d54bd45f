"""What the coordinator may ask, and how requests and replies are written."""
