"""Sending one bucket's requests: choosing the client, retrying, and giving up at the deadline."""

import logging
import os
import random
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias, TypeVar

from persist.blob.deadline import Attempt, deadline_in
from persist.blob.s3_burst import Bursts
from persist.blob.s3_client import (
    concurrency_of,
    detach_from_parent,
    retries_by_itself,
    shared_clients,
)
from persist.blob.s3_failures import (
    PUBLIC_VARIABLE,
    REQUESTER_PAYS_VARIABLE,
    Failure,
    NoClientError,
    Retry,
    diagnose,
)
from persist.errors import NotFoundError, PersistError, StorageError
from persist.forking import reset_on_fork

T = TypeVar("T")
Request: TypeAlias = Callable[[Any, Attempt], T]  # Its first argument is the boto3 client.

_SHORTEST_SOCKET_TIMEOUT = 30.0
_log = logging.getLogger("persist.blob")
_jitter = random.SystemRandom()  # Unlike a seeded generator, it differs between forked writers.


@dataclass(frozen=True)
class Backoff:
    """The longest pause before each retry, in seconds."""

    pauses: tuple[float, ...] = (0.05, 0.1, 0.2, 0.4, 0.8, 1.0, 1.0)
    throttled: float = 4.0  # Once `pauses` are used up, only throttling is retried.

    def pause(self, retry: Retry, attempts: int) -> float | None:
        """Return how long to wait after that many failed attempts, or None to give up."""
        if retry is Retry.NEVER or (retry is Retry.TWICE and attempts > 2):
            return None
        if attempts <= len(self.pauses):
            return self.pauses[attempts - 1] * _jitter.uniform(0.5, 1)
        return self.throttled * _jitter.uniform(0.5, 1) if retry is Retry.UNTIL_DEADLINE else None


class Sender:
    """Sends requests to one bucket, with the caller's client or else the process's shared one."""

    def __init__(self, bucket: str, client: Any, timeout: float, backoff: Backoff | None) -> None:
        self.timeout, self.backoff = timeout, backoff or Backoff()
        self.has_callers_client = client is not None
        self.concurrency = concurrency_of(client)
        self.address = {"Bucket": bucket}  # The parameters that every request takes.
        if _is_named_in(REQUESTER_PAYS_VARIABLE, bucket):
            self.address["RequestPayer"] = "requester"
        self._bucket, self._client = bucket, client
        self._signed = self.has_callers_client or not _is_named_in(PUBLIC_VARIABLE, bucket)
        self._inherited = False
        reset_on_fork(self)

    def after_fork(self) -> None:
        if self.has_callers_client:
            self._inherited = True
        else:
            self._client = None

    def bursts(self) -> Bursts | None:
        """Return what sends bursts of reads, once the shared client has read from the bucket."""
        if self.has_callers_client:
            return None
        bursts: Bursts | None = getattr(self._client, "bursts", None)
        return bursts if bursts and bursts.reaches(self._bucket) else None

    def call(self, verb: str, key: str, request: Request[T], *, writes: bool = False) -> T:
        """Return the request's result, or raise an error that says "cannot `verb` `key`"."""
        result = self.ask(verb, key, request, answers=(), writes=writes)
        assert not isinstance(result, Failure)
        return result

    def ask(
        self,
        verb: str,
        key: str,
        request: Request[T],
        *,
        answers: Collection[int | str],
        writes: bool = False,
    ) -> T | Failure:
        """Like `call`, but a refusal whose status or code is in `answers` is returned."""
        action = f"{verb} s3://{self._bucket}/{key}"
        deadline = deadline_in(self.timeout)
        in_doubt, renewed, attempts = False, False, 0
        while True:
            attempts += 1
            attempt = Attempt(deadline, self.timeout)
            try:
                return attempt.run(partial(self._send, request, attempt))
            except Exception as error:
                failure = self._diagnose(error)
                # Once a write may have landed, no later reply rules that out. A request that timed
                # out can still land after its retries.
                in_doubt |= writes and failure.may_have_landed
                if failure.status in answers or failure.code in answers:
                    return replace(failure, may_have_landed=in_doubt)
                pause = self.backoff.pause(failure.retry, attempts)
                if failure.has_expired and not (renewed or self.has_callers_client):
                    pause, renewed = 0, True  # The next client fetches new credentials.
                # Do not retry just before the deadline. An attempt that is cut off would turn a
                # certain failure into an unknown outcome.
                if pause is None or time.monotonic() + pause + self.timeout / 20 > deadline:
                    raise self._give_up(action, failure, attempts, in_doubt) from error
            _log.info(
                "attempt %d to %s failed, retrying in %.2f s: %s",
                attempts,
                action,
                pause,
                failure.cause,
            )
            time.sleep(pause)

    def _send(self, request: Request[T], attempt: Attempt) -> T:
        # Threads that race here only repeat harmless work.
        if self._inherited:
            detach_from_parent(self._client)
            self._inherited = False
        if (client := self._client) is None:
            socket_timeout = max(self.timeout / 2, _SHORTEST_SOCKET_TIMEOUT)
            try:
                client = self._client = shared_clients.get(self._signed, socket_timeout)
            except Exception as error:
                raise NoClientError from error
        return request(client, attempt)

    def _diagnose(self, error: Exception) -> Failure:
        client = self._client
        client_retries = self.has_callers_client and retries_by_itself(client)
        failure = diagnose(error, client_retries=client_retries, signed=self._signed)
        if failure.needs_new_credentials and not self.has_callers_client:
            shared_clients.discard(client)
            self._client = None
        return failure

    def _give_up(
        self, action: str, failure: Failure, attempts: int, in_doubt: bool
    ) -> PersistError:
        if failure.code == "NoSuchBucket":
            return NotFoundError(
                f"the bucket {self._bucket!r} does not exist. Check its name, or create it first"
            )
        tries = f" in {attempts} attempts" if attempts > 1 else ""
        refused = failure.status in (400, 403) and not failure.needs_new_credentials
        return StorageError(
            f"cannot {action}{tries}: {failure.cause}",
            unapplied=not in_doubt,
            refused=refused and failure.retry is Retry.NEVER,
        )


def _is_named_in(variable: str, bucket: str) -> bool:
    return bucket in os.environ.get(variable, "").replace(",", " ").split()
