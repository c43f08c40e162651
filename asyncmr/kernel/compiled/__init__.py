"""The kernel in Cython. `core.pyx` includes the other files."""
