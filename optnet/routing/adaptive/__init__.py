"""The routings that detour at random or by the queues, one to a file."""
