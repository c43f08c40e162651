"""What runs inside a runner, the only kind of process that executes user code."""
