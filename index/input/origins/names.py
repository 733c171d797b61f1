"""What a file's name says: its format, whether it holds data at all, and its Hive partitions."""

import os
import re
from urllib.parse import unquote

_SUFFIXES = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
    ".parquet": "parquet",
    ".log": "log",
}
# The working folders of Hadoop, Spark, Hive and the like. Any other, as `_default`, may hold data.
_HIDDEN_FOLDER = re.compile(
    r"(?:^|/)(?:\.|__|_(?:te?mp|scratch|staging|checkpoint|schemas|metadata|spark_metadata"
    r"|delta_|change_data|symlink_format|impala_insert|task_tmp))[^/=]*/|(?:^|/)\.[^/]*/"
)
_COMPANION = re.compile(
    r"(?:^|/)(?:\.[^/]*|(?:md5|sha\d+)sums(?:\.txt)?|thumbs\.db|desktop\.ini)$"
    r"|\.(?:crc|md5|sha\d+|checksum)$|_\$folder\$$|cloudtrail-digest[/_]"
    r"|(?:elb[a-z]*logtestfile|configwritabilitycheckfile|aws-programmatic-access-test-object"
    r"|aws-logs-write-test)$"
)
_UNFINISHED = re.compile(r"\.(?:tmp|part|partial|crdownload|inprogress|_copying_)$|~$")
_DOCUMENT = re.compile(
    r"(?:^|/)(?:readme|license)(?:\.txt)?$|\.(?:md|rst|html?|pdf|png|jpe?g|svg|py|sh|sql|ya?ml)$"
)
_PACKED = re.compile(r"\.(?:gz|bz2|xz|zstd?|lz4|zip)$")
_ROTATED = re.compile(r"(?:\.\d{1,3}|[.-]\d{4}-?\d\d-?\d\d[\dT_-]*)$")
_ENDS_IN_ADDRESS = re.compile(r"(?<!\d)(?<!\d\.)\d{1,3}(?:\.\d{1,3}){3}$")
# AWSLogs/[organisation/]account/service/, or the same with the keys of Hive partitions.
_AWS_SERVICE = re.compile(r"(?:^|/)AWSLogs/(?:o-\w+/)?(?:aws-account-id=)?\d+/([^/]+)/")
_PARTITION = re.compile(r"([^\W\d][\w.%-]*)=(.*)", re.S)
_NULL_PARTITIONS = ("__HIVE_DEFAULT_PARTITION__", "")


def named_format(name: str) -> str | None:
    """The format that a name shows, past the suffixes of compression and of log rotation."""
    plain = re.sub(r"([.-][\d-]+)?(\.(gz|bz2|xz|zstd?))?$", "", name.lower()[-80:], count=1)
    return _SUFFIXES.get(os.path.splitext(plain)[1])


def unpacked_name(name: str) -> str:
    return _PACKED.sub("", name)


def stem_of(name: str) -> str:
    """A file's name before rotation and compression: `app.log` for `app.log.2.gz`."""
    name = unpacked_name(name)
    return name if _ENDS_IN_ADDRESS.search(name, max(0, len(name) - 15)) else _ROTATED.sub("", name)


def other_services(names: list[str]) -> set[str]:
    """Of files that include a trail's, those that other services deliver beside it."""
    found = (_AWS_SERVICE.search(name) for name in names if "AWSLogs/" in name)
    services = [(each.string, each[1]) for each in found if each]
    others = {name for name, service in services if not service.startswith("CloudTrail")}
    return others if len(others) < len(services) else set()


def is_companion(path: str, globbed: bool) -> bool:
    """Whether this is a marker, a checksum or the like, which tools write beside data."""
    if _HIDDEN_FOLDER.search(path) or _COMPANION.search(path.lower()):
        return True
    return path.rpartition("/")[2].startswith("_") and not (globbed and named_format(path))


def is_doubtful(path: str, globbed: bool) -> bool:
    """Whether to pass a file over with a note. A glob is taken to mean the files it matches."""
    if globbed or _HIDDEN_FOLDER.search(path) or _COMPANION.search(path := path.lower()):
        return False
    if path.rpartition("/")[2].startswith("_"):
        return named_format(path) is not None
    return bool(_UNFINISHED.search(path) or _DOCUMENT.search(path))


def partitions(name: str) -> dict[str, str | None]:
    """The values that the folders named `column=value` give to a file."""
    pairs = filter(None, map(_PARTITION.fullmatch, name.split("/")[:-1]))
    return {unquote(p[1]): None if p[2] in _NULL_PARTITIONS else unquote(p[2]) for p in pairs}


def near_partitions(name: str, root: int) -> dict[str, str | None]:
    """The partitions below the `root` that the user spelled out, and those that it ends with."""
    given = name[:root].rstrip("/").split("/")
    while given and _PARTITION.fullmatch(given[-1]):
        given.pop()
    return partitions(name[len("/".join(given)) :])
