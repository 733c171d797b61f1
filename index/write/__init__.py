"""Everything that writes to a table.

    loop                        the one way to commit: prepare, apply, and retry after a lost race
    loading, parallel           a load from start to end, in this process or on workers
    drafting, naming            fit the data to the table's columns, and add or widen columns
    slabs, building, staging    cut rows into pieces, encode them with their indexes, and upload
    rereading                   reads uploaded rows back, for a load that must begin again
    row_changes, merging        the commit that adds and deletes rows, and its new manifest
    overlap, uniqueness         find the stored rows that match a filter or have a load's keys
    receipts                    idempotency keys, and the files that were loaded
    updating, restoring         `delete`, `update` and `restore`
    altering, type_checks       change columns, indexes and the table's name
    upkeep, filling             index rows after they have been committed
    compacting, purging         `compact`, which rewrites blocks without their deleted rows

Some words recur. Rows are *staged* when they are uploaded but not yet committed. A small append's
rows are *fresh*: they lie inside the log, with no index, until upkeep *settles* them into blocks.
A change is prepared for one version, and `met` is the version that its commit really finds.
"""
