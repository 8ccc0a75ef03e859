"""Masks: `dense` pixels, `runs` of them, COCO's `counts` of those, and NMM's `unions`."""
