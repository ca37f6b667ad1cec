"""The search for forwarding tables."""
