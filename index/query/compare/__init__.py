"""`compare`: the values that set some rows apart from others.

ranking   decides which paths are worth counting, and keeps the best values
sides     the two sets of rows in one slab, and what they hold at a path
counts    how many rows have each value
hashing   the same by hash, for text that is stored only in the rows
"""

from index.query.compare.ranking import compare

__all__ = ["compare"]
