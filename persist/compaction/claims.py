"""Sharing upkeep between writers, so that they do not all make the same merge.

The commit that makes upkeep due also claims it, in the same entry. Other writers see the claim,
and meanwhile only spill batches that are newer. A claim is a hint: `apply` checks each merge on
its own, so one that is ignored, or that expires too soon, only wastes work.
"""

from collections.abc import Callable, Sequence
from itertools import takewhile

from msgspec.structs import replace

from persist.compaction import jobs
from persist.compaction.jobs import Job
from persist.limits import Limits
from persist.state.commands import Claim, Command, Compact, Seal, Spill, Write
from persist.state.meta import ArrangementMeta, BlobMeta, ClaimMeta, arrangement_of, writer_of

# If a claim's writer dies, others take over after a minute, plus a second for each 4 MB to merge.
_PATIENCE_MICROSECONDS = 60_000_000
_BYTES_PER_MICROSECOND = 4

Held = set[Claim]  # The claims that one call has made, or has tried to.


class Claims:
    """Decides what one handle claims. `can_merge` says whether it may merge a stream at all."""

    def __init__(self, limits: Limits, can_merge: Callable[[BlobMeta, int], bool]) -> None:
        self._limits, self._can_merge = limits, can_merge
        # What each running call holds, by its `id`. A claim of this handle's that is not here was
        # left behind by a failure or by Ctrl-C, and can be made again at once.
        self.running: dict[int, Held] = {}

    def after(self, held: Held, meta: BlobMeta, commands: Sequence[Command]) -> list[Claim]:
        """Return the claims to add to an entry, given some of its commands and the state so far."""
        written = {c.stream for c in commands if isinstance(c, Write | Seal)}
        merged = {c.stream for c in commands if isinstance(c, Compact | Spill)}
        claims = []
        for stream_id in sorted(written | merged):
            if not self._can_merge(meta, stream_id):  # Such a stream may have thousands of parts.
                continue
            stream = arrangement_of(meta, stream_id)
            # A merge can make the next one worth while, even if nothing is left unsealed.
            due = stream_id in merged or jobs.is_due(stream, self._limits)
            if due and (claim := self._claim(meta, stream)):
                held.add(claim)
                claims.append(claim)
        return claims

    def job(self, claim: Claim, stream: ArrangementMeta) -> Job | None:
        """Return the next job on the batches that a claim covers, if there is one."""
        if claim.after == 0:
            return jobs.upkeep(_up_to(stream, claim.through), self._limits)
        # Large batches stay out of it, because a later drain can move them without rewriting.
        newest = takewhile(
            lambda b: b.seqno_lower >= claim.after and b.size_bytes < self._limits.large_bytes,
            reversed(stream.unsealed_batches),
        )
        batches = tuple(newest)[::-1]
        older = stream.unsealed_batches[: len(stream.unsealed_batches) - len(batches)]
        if older:  # The batches of one entry go together.
            batches = tuple(b for b in batches if b.seqno_upper > older[-1].seqno_upper)
        return jobs.spill_if_crowded(replace(stream, unsealed_batches=batches), self._limits)

    def _claim(self, meta: BlobMeta, stream: ArrangementMeta) -> Claim | None:
        """Return a claim on work that no live claim covers, trying the older batches first."""
        live = [claim for claim in stream.claims if self._is_live(meta, stream.id, claim)]
        spans = [(0, min((claim.after for claim in live), default=meta.seqno))]
        if live:
            spans.append((max(claim.through for claim in live), meta.seqno))
        for after, through in spans:
            claim = Claim(stream.id, after, through, 0)
            if after < through and (job := self.job(claim, stream)):
                patience = _PATIENCE_MICROSECONDS + job.size_bytes // _BYTES_PER_MICROSECOND
                return replace(claim, until=meta.stamp + patience)
        return None

    def _is_live(self, meta: BlobMeta, stream_id: int, claim: ClaimMeta) -> bool:
        if claim.writer != writer_of(meta.commit_id):
            return meta.stamp < claim.until
        made = Claim(stream_id, claim.after, claim.through, claim.until)
        return any(made in held for held in list(self.running.values()))


def _up_to(stream: ArrangementMeta, seqno: int) -> ArrangementMeta:
    """Return a stream without the batches written after `seqno`.

    Its seal is lowered to their earliest time, so that a drain does not need their rows.
    """
    batches = tuple(batch for batch in stream.unsealed_batches if batch.seqno_upper <= seqno)
    later = stream.unsealed_batches[len(batches) :]
    seal = min([stream.seal, *(batch.ts_min for batch in later)])
    return replace(stream, unsealed_batches=batches, seal=max(seal, stream.trace_upper))
