"""What batch jobs do with Arrow data, apart from tasks. Importing its modules needs pyarrow."""
