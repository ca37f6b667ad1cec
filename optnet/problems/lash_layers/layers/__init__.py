"""LASH's layers: routes and lanes for few lanes and a low load."""
