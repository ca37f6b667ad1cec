"""What the hosts send: patterns, matrices and message traces."""
