"""The routings that compute forwarding tables by a fixed rule, as OpenSM's engines do."""
