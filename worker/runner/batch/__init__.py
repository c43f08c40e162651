"""The tasks of batch jobs. Importing these modules needs pyarrow."""
