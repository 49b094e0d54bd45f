"""The bedside page. It needs the `ui` extra."""
