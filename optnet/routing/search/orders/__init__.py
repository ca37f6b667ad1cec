"""A compiled local search over channel orders and routes.

Each layer has a total order of the channels. A pair of hosts is *covered* if both its routes
climb the order of one layer. With every pair covered the routing cannot deadlock, and the orders
are the proof, so the search needs no cycle detection.

Orders are mirrored: a channel at x has its reverse at -x. A route then climbs exactly when its
reverse does, so one move can cover both directions of a pair.
"""
