"""Files that hold a graph, with no InfiniBand in them."""
