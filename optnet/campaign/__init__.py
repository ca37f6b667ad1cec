"""Campaigns, in the order of the data: `read`, `search`, `run_folder`. `run` wires the three."""
