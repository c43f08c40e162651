"""The runner's side of tables: reads regions, and writes the files of a bulk load."""
