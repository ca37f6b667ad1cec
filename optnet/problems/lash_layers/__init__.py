"""The problem `lash-layers`: forwarding tables, and a layer for each pair of hosts."""
