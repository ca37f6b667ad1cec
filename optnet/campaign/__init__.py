"""Campaigns: the file that describes one, the loop that runs it, and its run folder."""
