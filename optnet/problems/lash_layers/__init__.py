"""The problem `lash-layers`: forwarding tables, and the lanes that keep them free of deadlock.

`kind` reads a campaign's keys and goals as a task for `routing.search`, and lets that choose the
search. Each search has a problem here, which gives the drivers genomes, variation and CP-SAT models
around its improving step: `lanes_and_load`, `collectives` and `repair`.
"""
