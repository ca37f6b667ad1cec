"""Simulated annealing over the routes of one lane, for collectives, bandwidth and load.

A fixed set of permitted turns closes no cycle, and every move keeps to it, so the search needs no
deadlock check of its own. Any lanes are then safe on top of its routes.
"""
