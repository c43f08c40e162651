"""The worker: its daemon, the runners that execute tasks, the shuffle and the kernel."""
