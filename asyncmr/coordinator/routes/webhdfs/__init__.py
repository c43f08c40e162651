"""The WebHDFS API, for existing Hadoop tools. Clients depend on the wording of its errors."""
