"""What protects patients at a site's exit, whatever a study asks."""
