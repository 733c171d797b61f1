"""A folder or a bucket that feeds the table `t`."""

import gzip
import os

from index import Files


def lines(*numbers):
    return "".join(f'{{"n": {n}}}\n' for n in numbers)


class Place:
    client = None

    def load(self, path="", *, new_only=True, options=None, **how):
        files = Files(f"{self.root}/{path}", new_only=new_only, client=self.client, **options or {})
        return self.db.load("t", files, **how)

    @property
    def table(self):
        return self.db.table("t")

    def rows(self):
        return self.table.scan().read_all().to_pylist()

    def column(self, name="n"):
        return sorted(row[name] for row in self.rows())

    def write(self, name, text):
        self.put(name, text.encode() if isinstance(text, str) else text)

    def append(self, name, text):
        self.put(name, self.get(name) + (text.encode() if isinstance(text, str) else text))

    def copy(self, name, to):
        packs = to.endswith(".gz") and not name.endswith(".gz")
        self.put(to, gzip.compress(self.get(name)) if packs else self.get(name))

    def move(self, name, to):
        self.copy(name, to)
        self.remove(name)


class Folder(Place):
    def __init__(self, db, root):
        self.db, self.root = db, root
        root.mkdir()

    def get(self, name):
        return (self.root / name).read_bytes()

    def put(self, name, data):
        (path := self.root / name).parent.mkdir(parents=True, exist_ok=True)
        before = path.stat().st_mtime_ns if path.exists() else 0
        path.write_bytes(data)
        if path.stat().st_mtime_ns <= before:  # The clock of files is coarser than a test is quick.
            os.utime(path, ns=(before + 1000, before + 1000))

    def remove(self, name):
        (self.root / name).unlink()

    def move(self, name, to):
        if to.endswith(".gz") and not name.endswith(".gz"):
            super().move(name, to)
        else:
            (self.root / to).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).rename(self.root / to)


class Bucket(Place):
    def __init__(self, db, client, name, requests):
        self.db, self.client, self.name, self.requests = db, client, name, requests
        self.root = f"s3://{name}"

    def get(self, name):
        return self.client.get_object(Bucket=self.name, Key=name)["Body"].read()

    def put(self, name, data, **options):
        self.client.put_object(Bucket=self.name, Key=name, Body=data, **options)

    def remove(self, name):
        self.client.delete_object(Bucket=self.name, Key=name)
