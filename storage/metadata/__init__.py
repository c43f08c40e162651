"""The coordinator's database: the directory tree, the trash and who needs each block."""
