"""The coordinator, which keeps the metadata, drives repair and scheduling, and serves the API."""
