"""The worker: its daemon, the runners that execute tasks, and the shuffle."""
