"""The search for forwarding tables. `routes.search_routes` is the one call that makes it.

A `task` says what is sought, and `routes.choose_search` picks one of three searches for it:
`one_lane` anneals, `layers` searches over channel orders, and `refitting` repairs layered tables.
"""
