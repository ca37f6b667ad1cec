"""Objectives, and the one evaluator that scores designs for every driver."""
