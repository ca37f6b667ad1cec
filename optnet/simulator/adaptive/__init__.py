"""Dragonfly routings that decide at each hop, one to a file."""
