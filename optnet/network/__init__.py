"""Fabrics, their generators, and traffic."""
