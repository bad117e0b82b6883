"""The pylance calls of `remap-fuzz audit`. None of them writes to the user's table.

`driver.py` runs this file as a request. Arrow data goes through its `channel`, and return values become JSON.
"""

# The types of pylance differ between releases, and PyArrow has none.
# ruff: noqa: ANN401

from __future__ import annotations

import functools
import importlib
import itertools
import pathlib
import tempfile
import uuid
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable

lance = importlib.import_module("lance")
lance_file = importlib.import_module("lance.file")
pa = importlib.import_module("pyarrow")

Json = dict[str, Any]


def list_overlay_offsets(overlay: Any, count: int) -> list[int]:
    """Return the first `count` row offsets of `overlay`. A sparse overlay has one set of offsets per field."""
    first = next(iter(overlay.offsets), 0)
    return list(itertools.islice(overlay.offsets if isinstance(first, int) else first, count))


def describe_fragment(fragment: Any, offset_count: int) -> Json:
    """Return a `FragmentInfo`. It reads a deletion file only if the manifest lacks the row counts."""
    metadata = fragment.metadata
    deletion_file = metadata.deletion_file
    deleted_row_count = deletion_file.num_deleted_rows if deletion_file else 0
    overlays = getattr(metadata, "overlays", None) or []
    has_counts = metadata.physical_rows and deleted_row_count is not None
    return {
        "id": metadata.id,
        "live_rows": metadata.physical_rows - deleted_row_count if has_counts else fragment.count_rows(),
        "has_deletions": deletion_file is not None,
        "data_files": len(metadata.files),
        "has_overlays": bool(overlays),
        "overlay_offsets": [offset for overlay in overlays for offset in list_overlay_offsets(overlay, offset_count)],
    }


class Inspector:
    """The methods of the Rust trait `Inspector`."""

    def __init__(self, channel: Any) -> None:
        """Send results through `channel`."""
        self.channel = channel
        self.dataset: Any = None
        self.get_session = functools.lru_cache(maxsize=4)(lance_file.LanceFileSession)
        self.get_reader = functools.lru_cache(maxsize=4)(
            lambda directory, name: self.get_session(directory).open_reader(name)
        )

    def open(self, uri: str, revision: Json, cache_sizes: Json) -> None:
        """Open the table at `uri` with empty caches."""
        self.dataset = None
        self.get_reader.cache_clear()
        if revision["branch"] is not None:
            self.dataset = lance.dataset(uri, **cache_sizes).checkout_version((revision["branch"], revision["version"]))
        elif revision["tag"] is not None:
            self.dataset = lance.dataset(uri, **cache_sizes).checkout_version(revision["tag"])
        else:
            self.dataset = lance.dataset(uri, version=revision["version"], **cache_sizes)

    def send_manifest(self) -> None:
        """Send the manifest's protobuf message."""
        self.channel.send_bytes(self.dataset._ds.serialized_manifest())  # noqa: SLF001 - there is no public call.

    def send_file(self, directory: str, names: list[str]) -> None:
        """Send the contents of the first of `names` that exists in `directory`."""
        session = self.get_session(directory)
        name = next(filter(session.contains, names), names[0])
        with tempfile.TemporaryDirectory() as local_directory:
            local_path = pathlib.Path(local_directory, name)
            session.download_file(name, local_path)
            self.channel.send_bytes(local_path.read_bytes())

    def get_overview(self, offset_count: int) -> Json:
        """Return an `Overview`."""
        return {
            "version": self.dataset.version,
            "branches": list(self.dataset.branches.list()),
            "fragments": [describe_fragment(fragment, offset_count) for fragment in self.dataset.get_fragments()],
            "indexes": [self.describe_index(index) for index in self.dataset.describe_indices()],
        }

    def describe_index(self, index: Any) -> Json:
        """Return an `IndexInfo`."""

        def get_base_id(segment: Any) -> object:
            if hasattr(segment, "base_id"):
                return segment.base_id
            return next(each.get("base_id") for each in self.dataset.list_indices() if each["uuid"] == segment.uuid)

        segments = [
            {
                "uuid": segment.uuid,
                "fragments": list(segment.fragment_ids),
                "version": segment.dataset_version_at_last_update,
                "base_id": get_base_id(segment),
            }
            for segment in index.segments
        ]
        names = {"name": index.name, "type_url": index.type_url or "", "field_ids": index.fields}
        return {**names, "details": index.details, "segments": segments}

    def run_scans(self, dataset: Any, scanner_factories: list[Callable[[Any], Any]]) -> None:
        """Send each batch of each scan as one frame."""
        for index, create_scanner in enumerate(scanner_factories):
            try:
                for batch in create_scanner(dataset).to_reader():
                    self.channel.send_table(batch, index)
                    self.channel.output.flush()
            except BaseException as error:  # noqa: BLE001, PERF203 - a Rust panic is not an Exception.
                self.channel.send_error(error, index)

    def index_texts(self, payload: bytes, options: Json) -> Any:
        """Return a table in memory with the one column of `payload`, and a full-text index on it."""
        texts = pa.ipc.open_stream(payload).read_all()
        dataset = lance.write_dataset(texts, f"memory://{uuid.uuid4()}", max_rows_per_file=len(texts))
        dataset.create_scalar_index(texts.column_names[0], "INVERTED", name="texts", **options)
        dataset.prewarm_index("texts")
        return dataset

    def discard_batches(self, scanner: Any) -> None:
        """Run `scanner` to its end. An empty frame per batch restarts the parent's timeout."""
        for _ in scanner.to_reader():
            self.channel.send_bytes(b"")
            self.channel.output.flush()

    def send_blobs(self, column: str, row_ids: list[int]) -> None:
        """Send the contents of the blobs in these rows."""
        contents = [None if blob is None else blob.read() for blob in self.dataset.take_blobs(column, ids=row_ids)]
        self.channel.send_table(pa.table({column: pa.array(contents, pa.large_binary())}))

    def list_files(self, directory: str) -> list[str]:
        """Return the names of the files in `directory`."""
        return list(self.get_session(directory).list())

    def read_footer(self, directory: str, name: str) -> Json:
        """Return the `Footer` of an index file."""
        footer = self.get_reader(directory, name).metadata()
        entries = (footer.schema.metadata or {}).items()
        return {"rows": footer.num_rows, "metadata": {key.decode(): value.decode() for key, value in entries}}

    def send_file_rows(self, directory: str, name: str, start: int, row_count: int) -> None:
        """Send `row_count` rows of an index file."""
        reader = self.get_reader(directory, name)
        self.channel.send_table(reader.read_range(start, row_count, batch_size=row_count).to_table())

    def send_remapped_addresses(self, payload: bytes) -> None:
        """Send the addresses in `payload` after the fragment reuse index, if this release can read one."""
        if hasattr(self.dataset, "remap_row_addrs"):
            remapped = self.dataset.remap_row_addrs(pa.ipc.open_stream(payload).read_next_batch()[0])
            if remapped is not None:
                self.channel.send_table(pa.table({"address": remapped}))
