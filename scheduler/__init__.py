"""Jobs, tasks and attempts, as a state machine that does no I/O."""
