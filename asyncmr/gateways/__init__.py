"""Stateless clients of a cluster that serve it in the protocols of other systems."""
