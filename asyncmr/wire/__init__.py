"""What passes between processes: the messages, and the HTTP, TLS and tokens that carry them."""
