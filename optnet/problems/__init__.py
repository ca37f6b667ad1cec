"""Design spaces. Each decodes its genomes into a Design."""
