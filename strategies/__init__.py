"""Aggregation rules, guards and Flower strategies."""
