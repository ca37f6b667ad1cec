"""The problem `cabling`: which switches to join."""
