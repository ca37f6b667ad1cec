"""Compiling with Numba. No other package touches its internals."""
