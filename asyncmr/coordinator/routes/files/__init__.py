"""The routes for files: REST, WebHDFS and direct transfers."""
