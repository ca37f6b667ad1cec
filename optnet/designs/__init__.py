"""The kinds of Design. Each checks, simulates, stores and exports itself."""
