"""The check for deadlock, and the structures that keep a routing free of it as it is built."""
