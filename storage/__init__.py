"""Files and blocks: the namespace, placement, repair, and replicated reads and writes."""
