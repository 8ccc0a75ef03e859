"""The work behind masks: packing them for the core, and merging them by their union."""
