"""Data folders: photos, masks and labels, checked up front and decoded only when asked for."""
