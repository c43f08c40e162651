"""Computes what the status page shows. Only the page uses it, so none of it is public."""
