"""Routings, the algorithms that they share, and the checks for deadlock."""
