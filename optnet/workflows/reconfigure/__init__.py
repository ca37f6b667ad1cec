"""A failure under load, and the ways to get from the old routing to a new one."""
