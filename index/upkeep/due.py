"""What a writer does after its commit, when it has come due.

There is no thread or process to keep alive. If upkeep fails, the commit still stands, and a later
writer tries again.
"""

import logging

from index.format.version import TableVersion
from index.upkeep.backfill import backfill
from index.upkeep.flush import flush, has_passed_a_limit
from index.upkeep.merging import merge_small
from index.write.commit import Edit, Outcome
from persist import NotFoundError

_log = logging.getLogger("index")


def then(outcome: Outcome) -> Outcome:
    """Do the upkeep that a change has made due."""
    return outcome._replace(version=after(outcome.version, outcome.edit))


def after(version: TableVersion, edit: Edit | None) -> TableVersion:
    """Do the upkeep that a commit has made due, and return the table as it then is."""
    if edit is None:
        return version
    try:
        buckets = {slab.bucket for slab in edit.added.slabs} if edit.loaded else set()
        if edit.loaded:  # An index may have been asked for after the rows were staged.
            version = backfill(version, edit.loaded)
        if "fresh" in edit.parts and edit.restores is None and has_passed_a_limit(version, edit):
            buckets |= set(version.fresh_slabs)
            version = flush(version, only_if_due=True)
        return merge_small(version, sorted(buckets))
    except NotFoundError:
        pass  # The table has been dropped.
    except Exception as error:
        _log.warning(
            "indexing the last rows of %r failed, and will be tried again: %s", version.name, error
        )
    return version
