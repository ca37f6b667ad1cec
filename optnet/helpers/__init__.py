"""What any program needs: errors, files, compiling and workers. None of it knows networks."""
