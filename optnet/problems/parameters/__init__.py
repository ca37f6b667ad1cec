"""The problem `parameters`."""
