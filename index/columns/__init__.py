"""From events to leaves, and from leaves to lanes and back.

A *leaf* is one value of one row, with the *place* in its column at which it lies. A *lane* stores
all the leaves of one place and one type in a slab. A top-level value is a leaf like any other.
"""
