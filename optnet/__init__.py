"""optnet"""
