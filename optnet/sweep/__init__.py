"""A campaign that runs once for each value of some of its keys."""
