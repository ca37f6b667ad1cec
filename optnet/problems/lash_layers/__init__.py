"""The problem `lash-layers`: a route to every host, and a layer for every pair."""
