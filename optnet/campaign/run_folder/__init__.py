"""What a run keeps: its campaign, its journal, the record of its search, and its result."""
