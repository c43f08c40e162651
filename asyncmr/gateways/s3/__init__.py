"""Serves the cluster's files over S3's REST protocol."""
