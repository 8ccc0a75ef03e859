"""The work behind masks. `dense` and `runs` are the two kinds of stack.

Runs are made of `spans`, which COCO's `counts` and dicts (`coco`) turn into and from. A compact
mask adds `windows`, its crops, and pickles as a `state`. `unions` groups either kind for NMM.
"""
