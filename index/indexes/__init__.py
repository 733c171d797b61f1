"""The indexes of a slab, and the one loop that chooses among them.

Each kind says which lanes it suits, what asking it about a condition would cost, and which rows
surely match or may. What no index decides is scanned on the lane, or left to the rows.
"""
