"""What the hosts send: patterns, collectives, matrices and message traces."""
