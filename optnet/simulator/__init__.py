"""A cycle-level, credit-based, virtual cut-through network simulator."""
