"""Everything that changes a table. Each change goes through the one loop in `commit`.

Rows are *staged* when they are uploaded but not yet committed. A small append's rows are *fresh*:
they lie inside the log, with no index, until upkeep *flushes* them into a slab. A change is
prepared for one version, and `met` is the version that its commit really finds.
"""
