"""Weighted box fusion on arrays: check the rule, find the clusters, blend their members."""
