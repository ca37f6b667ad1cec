"""The routes after a fabric has changed, and the order in which they are uploaded."""
