"""The problem `intermediate-nodes`: through which node each broken route of a torus goes."""
