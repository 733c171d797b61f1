"""Appending to the log: one entry for all the threads that are waiting, retried until it lands."""

import logging
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from persist.blob.backend import NotDurableError
from persist.errors import (
    CommitInterruptedError,
    CommitUnknownError,
    ExpiredError,
    PersistError,
    RejectedError,
    StorageError,
)
from persist.forking import reset_on_fork
from persist.log import objects
from persist.log.follower import Follower, StoreGoneError
from persist.log.objects import Entry, entry_key
from persist.log.pacing import Pacer
from persist.runtime import Runtime
from persist.state import machine
from persist.state.commands import Advance, Claim, Command
from persist.state.meta import BlobMeta

# A function from a state to a request's commands. The state already has the new entry's seqno. It
# is called again after each lost race, so it must be quick and have no effects.
Draft = Callable[[BlobMeta], Sequence[Command]]

# A function from the state after a request's commands, and those commands, to the claims to add.
Claiming = Callable[[BlobMeta, Sequence[Command]], Sequence[Claim]]

_STORAGE_ATTEMPTS = 3

_log = logging.getLogger("persist")


@dataclass(slots=True)
class Committed:
    """The state that includes a request, and those of its commands that changed something."""

    meta: BlobMeta
    commands: Sequence[Command]
    leads: bool = False  # True for one request of each entry.
    claims: Sequence[Claim] = ()


@dataclass(slots=True)
class _Request:
    draft: Draft
    claiming: Claiming | None
    thread: int = field(default_factory=threading.get_ident)
    commands: list[Command] = field(default_factory=list)
    claims: Sequence[Claim] = ()
    refusal: Exception | None = None
    outcome: Committed | BaseException | None = None


class Committer:
    """Commits for one handle. Whichever thread finds no entry in flight writes the next."""

    def __init__(self, follower: Follower, runtime: Runtime) -> None:
        self._follower, self._runtime = follower, runtime
        self.after_fork()
        reset_on_fork(self)

    def after_fork(self) -> None:
        self._writer_id = self._runtime.token()
        self._pacer = Pacer(self._runtime, self._writer_id)
        # Use `with self._lock`, not `with self._turn`. A signal can interrupt the Python code of
        # `Condition.__enter__` after it has taken the lock, which then stays locked.
        self._lock = threading.RLock()
        self._turn = threading.Condition(self._lock)
        self._waiting: list[_Request] = []
        self._writing: list[_Request] = []
        self._leader: _Request | None = None

    def commit(self, draft: Draft, claiming: Claiming | None = None) -> Committed:
        """Commit a request. Its wait for a turn and all its retries share one deadline."""
        with self._follower.blob.deadline():
            return self._commit(_Request(draft, claiming))

    def _commit(self, request: _Request) -> Committed:
        # Ctrl-C can interrupt `_leave` too, and a turn that stays taken blocks every later commit.
        # So, unlike with `finally`, a second call follows one that was interrupted.
        try:
            self._take_part(request)
            self._leave(request)
        except BaseException:
            self._leave(request)
            raise
        if isinstance(request.outcome, BaseException):
            raise request.outcome
        assert request.outcome is not None
        return request.outcome

    def _take_part(self, request: _Request) -> None:
        """Wait for another thread to commit the request, or else commit all that are waiting."""
        with self._lock:
            if self._leader is not None and self._leader.thread == request.thread:
                raise RejectedError(
                    "this thread is already in a commit, which has to end first. "
                    "In a signal handler, set a flag and commit later"
                )
            self._waiting.append(request)
            self._turn.wait_for(lambda: request.outcome is not None or self._leader is None)
            if request.outcome is not None:
                return
            group = self._waiting
            self._leader, self._writing, self._waiting = request, group, []
        try:
            self._commit_group(group)
        except PersistError as error:
            for member in group:
                member.outcome = error

    def _leave(self, request: _Request) -> None:
        """Give up the request's place in the queue, or its turn. Safe to repeat."""
        with self._lock:
            if request.outcome is None:
                self._waiting = [other for other in self._waiting if other is not request]
            if self._leader is request:
                for member in self._writing:
                    member.outcome = member.outcome or CommitUnknownError(
                        "the thread that was writing this commit was stopped"
                    )
                self._turn.notify_all()
                self._leader, self._writing = None, []

    def _commit_group(self, group: list[_Request]) -> None:
        self._pacer.before_commit(self._follower.meta)
        meta, at_end, losses = self._follower.meta, False, 0
        while True:
            entry, after = self._compose(meta, group)
            if entry.commands:
                # A refusal may be due to a stale state, or to another request in this entry. So it
                # is reported only once the entry has landed, and is otherwise decided again.
                if self._append(entry, after, losses):
                    self._pacer.won()
                    meta = after
                    _log.debug("committed version %d, of %d requests", meta.seqno, len(group))
                    break
                _log.debug("lost the race for version %d, and will try again", entry.seqno)
                meta, losses = self._follower.meta, losses + 1
            elif at_end:
                break
            else:
                meta = self._follower.refresh()
            at_end = True
        leader = next((request for request in group if request.commands), None)
        for request in group:
            request.outcome = request.refusal or Committed(
                meta, request.commands, request is leader, request.claims
            )

    def _compose(self, meta: BlobMeta, group: list[_Request]) -> tuple[Entry, BlobMeta]:
        stamp = max(meta.stamp, self._runtime.now())
        commit_id = self._writer_id + self._runtime.token()
        advance = Advance(commit_id, stamp, self._runtime.limits.remembered_writers)
        after = machine.apply(meta, advance)
        for request in group:
            request.commands, request.claims, request.refusal = [], (), None
            try:
                trial = machine.apply_all(after, request.draft(after), request.commands)
                if request.commands and request.claiming:
                    request.claims = request.claiming(trial, request.commands)
                    trial = machine.apply_all(trial, request.claims)
            except Exception as refusal:
                request.commands, request.claims, request.refusal = [], (), refusal
            else:
                after = trial
        commands = tuple(c for request in group for c in (*request.commands, *request.claims))
        return Entry(after.seqno, meta.commit_id, advance, commands), after

    def _append(self, entry: Entry, after: BlobMeta, losses: int) -> bool:
        """Try to create the entry. False means that it is not in the log, and never will be."""
        self._follower.upgrade()
        key, data = entry_key(entry.seqno), objects.encode(entry)
        failure: PersistError = StorageError(f"{key} can be neither created nor read")
        for attempt in range(_STORAGE_ATTEMPTS):
            began = self._runtime.now()
            try:
                created = self._follower.blob.put_if_absent(key, data)
            except PersistError as error:
                if not attempt and (not isinstance(error, StorageError) or error.unapplied):
                    raise
                created, failure = False, error
                _log.info("writing %s failed, so it may or may not have landed: %s", key, error)
                if isinstance(error, NotDurableError):
                    break
            self._pacer.timed(began)
            try:
                if created and self._above_floor(entry):
                    self._follower.saw(after)
                    return True
                self._pacer.lost(self._follower.meta, losses + attempt)
                if (meta := self._follower.refresh()).seqno >= entry.seqno:
                    return self._landed(entry, meta)
            except CommitUnknownError:
                raise
            except PersistError as error:
                if created and isinstance(error, StoreGoneError) and self._take_back(entry, data):
                    raise
                failure = error
        raise CommitInterruptedError(
            f"the commit at version {entry.seqno} may or may not have landed: {failure}"
        ) from failure

    def _above_floor(self, entry: Entry) -> bool:
        # Prevents this race: 1. A writer stalls. 2. Others fill slot n and go on. 3. `gc` raises
        # the floor and deletes slot n. 4. The writer's create succeeds, where nobody will read it.
        return self._follower.read_head().floor < entry.seqno

    def _take_back(self, entry: Entry, data: bytes) -> bool:
        """Delete an entry that was created after its store was deleted. False if it has to stay."""
        # Prevents this: 1. A store is deleted, and another is made in its place. 2. An old handle
        # creates slot n there. 3. The new log has a gap or a broken chain, and no longer opens.
        blob, key = self._follower.blob, entry_key(entry.seqno)
        try:
            # A restored backup can go on from the entry, and its writers may have done so.
            if self._follower.holds(entry.seqno - 1, entry.previous):
                return False
            return blob.get(key) == data and not blob.delete([key])
        except PersistError:
            return False

    def _landed(self, entry: Entry, meta: BlobMeta) -> bool:
        """Say whether the entry is among those that made `meta`."""
        # Prevents this: 1. A PUT lands, but its reply is lost. 2. The retry is refused by that same
        # object. 3. The writer takes this for a lost race, and commits its commands again.
        if entry.seqno > meta.forgotten:
            return (entry.advance.commit_id, entry.seqno) in meta.writers
        try:
            (winner,) = self._follower.entries(entry.seqno - 1, entry.seqno)
        except ExpiredError as error:
            raise CommitUnknownError(
                f"the commit at version {entry.seqno} may or may not have landed: this writer "
                "stalled until gc had deleted that entry and the state had forgotten its writer"
            ) from error
        return winner.advance.commit_id == entry.advance.commit_id
