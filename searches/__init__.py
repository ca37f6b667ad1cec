"""Search drivers. They see genomes and costs, and know nothing about networks."""
