"""`optnet allocate`: a stream of jobs through a method of allocation."""
