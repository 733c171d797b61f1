"""Running a function as a transaction, and again if that loses a race."""

import logging
from collections.abc import Callable
from typing import TypeVar

from persist.engine import Engine
from persist.errors import ExpiredError, RejectedError
from persist.transaction import Transaction

_R = TypeVar("_R")

_STAGING_ATTEMPTS = 3
_LONGEST_BACK_OFF = 1.0  # Seconds.

_log = logging.getLogger("persist")


def transact(engine: Engine, steps: Callable[[Transaction], _R], outlast_gc: bool = False) -> _R:
    """Run `steps` until a run commits with all that it read unchanged, and return its result.

    With `outlast_gc`, it also runs again if `gc` overtakes its uploads.
    """
    runtime, losses = engine.runtime, 0
    while True:
        began, transaction, is_committing = runtime.now(), Transaction(engine), False
        try:
            with transaction:
                result, is_committing = steps(transaction), True
            return result
        except (RejectedError, ExpiredError) as lost:
            overtaken = outlast_gc and is_committing and isinstance(lost, ExpiredError)
            if not (overtaken or lost is transaction._reads.conflict):
                raise
            _log.debug("a transaction will be tried again: %s", lost)
        took = max(0, runtime.now() - began) / 1e6
        runtime.back_off(min(losses * took, _LONGEST_BACK_OFF))
        losses += 1


def commit_alone(engine: Engine, step: Callable[[Transaction], None], again: bool = True) -> int:
    """Commit one step as a transaction, and return its seqno.

    With `again`, the step is run again if `gc` overtakes its upload.
    """
    attempts = _STAGING_ATTEMPTS if again else 1
    while True:
        try:
            with Transaction(engine) as transaction:
                step(transaction)
        except ExpiredError:
            if not (attempts := attempts - 1):
                raise
        else:
            assert transaction.seqno is not None
            return transaction.seqno
