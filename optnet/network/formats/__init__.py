"""The kinds of file that hold a fabric. `registry.py` lists them, and each has a module here."""
