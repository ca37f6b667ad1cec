"""The run folder: folder, journal, record, result."""
