"""Campaigns, in the order of the data: `read`, `search`, `store`. `run` wires the three."""
