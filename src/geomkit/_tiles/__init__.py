"""Merge the detections of tiles: check the windows, match rows across them, and join the cut."""
