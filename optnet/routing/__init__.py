"""Routings, the deadlock check, and the classic engines."""
