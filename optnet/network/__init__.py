"""Fabrics: the model of a network, its generators, its file formats, and what its cabling shows."""
