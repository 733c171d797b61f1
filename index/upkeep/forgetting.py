"""Taking out of the schema the keys that only erased rows had. A key can be someone's name."""

from msgspec.structs import replace

from index.filters import TRUE
from index.format.manifest import Field, Manifest, gone_hash
from index.format.slabs import Slab
from index.format.type_codes import code_of, type_of
from index.format.version import TableVersion
from index.query.context import Context
from index.query.matcher import Matcher
from index.query.routes import Route, absent_routes, narrowed, routes_in
from index.values import LOOSE
from index.write.commit import Apply, Edit
from persist.bulk import StaleError

_MOST_GONE = 10_000  # The names that went longest ago become errors again.


def prepare_forgetting_keys(version: TableVersion) -> Apply | None:
    if not version.tally.has_erased:
        return None
    manifest, slabs = version.manifest, version.catalog.slabs
    absent = _absent(version, slabs)

    def apply_to(met: TableVersion) -> Edit | None:
        if met.manifest.fields != manifest.fields or met.catalog.slabs != slabs:
            raise StaleError
        # Fresh rows lie in the state, so this reads nothing, and a busy writer cannot hold it up.
        gone = absent & _absent(met, list(met.fresh_slabs.values()))
        is_empty = not met.slabs_in()
        if is_empty:  # It keeps its columns until it has other rows to tell which are in use.
            gone = {route for route in gone if route[1]}
        tally = replace(met.tally, has_erased=is_empty)
        return Edit(_without(met.manifest, gone), tally) if gone or not is_empty else None

    return apply_to


def _absent(version: TableVersion, slabs: list[Slab]) -> set[Route]:
    manifest = version.manifest
    fields = [field for field in manifest.by_name.values() if field.has_erasable_keys]
    if not fields:
        return set()
    shares = list(zip(slabs, version.in_waves(version.stored_in, slabs), strict=True))
    asked = [(f.id, t.steps) for f in fields for t in f.targets if t not in manifest.usual_targets]
    asked += filter(None, [manifest.time, (manifest.key or b"", ())])
    asked += [(field.id, ()) for field in fields if field.former_names or manifest.strict]
    declared = ((f.id, type_of(f.declared or b"null")) for f in fields if not f.follows_keys)
    asked += [(own, steps) for own, kind in declared for steps in routes_in(kind)]
    kept = {(own, steps[:depth]) for own, steps in asked for depth in range(len(steps) + 1)}
    return absent_routes(Matcher(version, TRUE, Context()), shares, fields) - kept


def _without(manifest: Manifest, gone: set[Route]) -> Manifest:
    def rest_of(field: Field) -> Field:
        if field.type == LOOSE:
            return replace(field, shape_code=code_of(narrowed(field.shape, (field.id, ()), gone)))
        return replace(field, code=code_of(narrowed(field.type, (field.id, ()), gone)))

    changed = {own for own, _ in gone}
    left = (field for field in manifest.fields if (field.id, ()) not in gone)
    fields = tuple(rest_of(field) if field.id in changed else field for field in left)
    hashes = sorted(
        gone_hash(own, ".".join(steps)) if steps else gone_hash(b"", manifest.by_id[own].name)
        for own, steps in gone
        if not steps or (own, steps[:-1]) not in gone
    )
    return replace(manifest, fields=fields, gone=(*manifest.gone, *hashes)[-_MOST_GONE:])
