"""`lash-layers` for collectives: simulated annealing over the routes of a cluster, on one lane.

A fixed set of permitted turns closes no cycle, and every move keeps to it, so the search needs no
deadlock check of its own. Any lanes are then safe on top of its routes.
"""
