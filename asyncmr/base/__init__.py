"""Helpers that every part uses. They import nothing else of asyncmr."""
