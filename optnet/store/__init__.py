"""All that optnet keeps on disk: its documents, and the folders and files that commands write."""
