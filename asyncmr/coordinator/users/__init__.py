"""Named tokens, what each can reach, and the audit log."""
