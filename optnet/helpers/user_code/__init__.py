"""Users' own code: finding it by name, and loading it in every process."""
