"""The coordinator: the shell around the metadata, repair and the scheduler, and the REST API."""
