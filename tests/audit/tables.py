"""Writes a directory of tables for the tests of `audit`. Usage: tables.py SET DIRECTORY (needs pylance 14.0.2)."""

from __future__ import annotations

import datetime as dt
import decimal
import sys
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa
from lance.indices import IndexConfig
from lance.query import DocumentGranularity

# Above the row count up to which the audit queries each key.
LARGE_ROW_COUNT = 3000
SPECIAL_NAME = 'Robert\'); "x" --'


def write_table(path: Path, columns: dict[str, object], **options: object) -> lance.LanceDataset:
    """Write a table of three fragments."""
    table = pa.table(columns)
    return lance.write_dataset(table, path, max_rows_per_file=-(-len(table) // 3), **options)


def write_indexed_table(path: Path, rows: int, **options: object) -> lance.LanceDataset:
    """Write a table with most kinds of index, on columns named after them."""
    ids = range(rows)
    texts = [f"Word{i} running 東京{i % 7} café's" for i in ids]
    vectors = pa.FixedSizeListArray.from_arrays(np.random.default_rng(1).random(8 * rows, "f"), 8)
    numbers = dict.fromkeys(["id", "btree", "bitmap", "zonemap", "bloomfilter"], ids)
    labels = [[f"a{i}", f"b{i % 5}"] for i in ids]
    columns = {"labellist": labels, "ngram": texts, "text": texts, "ivf": vectors, "pq": vectors, "hnsw": vectors}
    table = write_table(path, numbers | columns, **options)
    for kind in ["btree", "bitmap", "zonemap", "bloomfilter", "labellist", "ngram"]:
        table.create_scalar_index(kind, IndexConfig(kind, {"zone_size": 256} if kind == "btree" else {}), name=kind)
    table.create_scalar_index("id", "BTREE", name="id")
    table.create_scalar_index("text", "INVERTED", name="text", with_position=True, stem=False)
    table.create_index("ivf", "IVF_FLAT", name="ivf", num_partitions=3, metric="cosine")
    table.create_index("pq", "IVF_PQ", name="pq", num_partitions=2, num_sub_vectors=2, num_bits=4, metric="dot")
    table.create_index("hnsw", "IVF_HNSW_SQ", name="hnsw", num_partitions=1, m=4, ef_construction=10)
    return table


def trigger_k1(table: lance.LanceDataset) -> None:
    """Trigger K1."""
    table.optimize.compact_files(defer_index_remap=True)
    table.delete("id = 0")
    table.optimize.compact_files(materialize_deletions_threshold=0.0)


def write_healthy(directory: Path) -> None:
    """Write tables that must pass."""
    write_indexed_table(directory / "stable.lance", LARGE_ROW_COUNT, enable_stable_row_ids=True).delete("id % 9 = 0")
    write_indexed_table(directory / "deferred.lance", LARGE_ROW_COUNT).optimize.compact_files(defer_index_remap=True)
    write_indexed_table(directory / "legacy.lance", 30, data_storage_version="legacy")

    random = np.random.default_rng(1)
    metrics = {"dot": "f", "cosine": "e", "l2": "d", "hamming": "B"}
    parts = {metric: (random.random(8 * 30) * 100).astype(kind) for metric, kind in metrics.items()}
    table = write_table(
        directory / "metrics.lance", {it: pa.FixedSizeListArray.from_arrays(parts[it], 8) for it in parts}
    )
    for metric in metrics:
        table.create_index(metric, "IVF_FLAT", num_partitions=2, metric=metric)

    lists = {"tags": [["red fox", "red"], [], ["the"]], "docs": [[{"body": "a fox"}, {"body": "fox"}], [], []]}
    table = write_table(
        directory / "texts.lance", lists | dict.fromkeys([SPECIAL_NAME, "raw", "grams"], ("the fox", "Ёж, ёж", None))
    )
    table.create_scalar_index("tags", "INVERTED", document_granularity=DocumentGranularity.LIST_ELEMENT)
    table.create_scalar_index("tags", "INVERTED", name="whole")
    table.create_scalar_index("docs.body", "INVERTED")
    table.create_scalar_index(f"`{SPECIAL_NAME}`", "INVERTED", name="a")
    table.create_scalar_index(f"`{SPECIAL_NAME}`", "INVERTED", name="b", remove_stop_words=False)
    table.create_scalar_index("raw", "INVERTED", base_tokenizer="raw")
    table.create_scalar_index("grams", "INVERTED", base_tokenizer="ngram")

    columns = {
        "select": ["it's", "\\", ""],
        "float": pa.array([0.1, -0.0, float("nan")], pa.float32()),
        "double": [float("inf"), 0.0, 1e300],
        "signed": [-(2**63), -1, None],
        "unsigned": pa.array([2**64 - 1, 0, 1], pa.uint64()),
        "flag": [True, False, None],
        "day": [dt.date(1900, 1, 1), dt.date(2030, 1, 1), None],
        "moment": pa.array([-1, 0, 1], pa.timestamp("ns", "Europe/Paris")),
        "time": pa.array([0, 1, 2], pa.time32("s")),
        "money": [decimal.Decimal("-0.05"), decimal.Decimal("12.50"), None],
        "bytes": [b"\xff", b"", None],
    }
    table = write_table(directory / "types.lance", columns)
    for name in columns:
        table.create_scalar_index(name, "BTREE")


def write_corrupt(directory: Path) -> None:
    """Write large tables that known bugs corrupt."""
    table = write_indexed_table(directory / "lost.lance", LARGE_ROW_COUNT)
    table.drop_index("hnsw")
    trigger_k1(table)

    # K10, in the first of three fragments.
    table = write_indexed_table(directory / "stale.lance", LARGE_ROW_COUNT)
    ids = range(LARGE_ROW_COUNT // 6)
    source = {"id": ids, "btree": [i + 1 for i in ids]}
    source |= {"labellist": [["new"]] * len(ids), "text": ["new running"] * len(ids)}
    table.merge_insert("id").when_matched_update_all().execute(pa.table(source))
    table.optimize.optimize_indices(num_indices_to_merge=0)


def write_branched(directory: Path) -> None:
    """Write a table whose main branch has a history and is healthy, and whose other branch is corrupt."""
    table = write_table(directory / "table.lance", {"id": range(9)})
    branch = table.create_branch("work")
    branch.create_scalar_index("id", "BTREE")
    table.tags.create("early", ("work", branch.version))
    trigger_k1(branch)
    table.create_scalar_index("id", "BTREE")
    table.optimize.compact_files(defer_index_remap=True)


def write_unchecked(directory: Path) -> None:
    """Write a table with an index that the audit cannot check."""
    table = write_table(directory / "table.lance", {"json": pa.array(['{"a": "b"}'] * 3, pa.json_())})
    table.create_scalar_index("json", "INVERTED")


def write_concurrently(directory: Path) -> None:
    """Rewrite a table and remove its old versions, until a file called `stop` appears."""
    table = write_table(directory / "table.lance", {"id": range(300), "text": [f"w{i}" for i in range(300)]})
    (directory / "ready").touch()
    while not (directory / "stop").exists():
        table.create_scalar_index("id", "BTREE")
        table.create_scalar_index("text", "INVERTED")
        table.update({"text": "'new'"}, "id < 100")
        table.optimize.compact_files()
        table.cleanup_old_versions(retain_versions=1)


if __name__ == "__main__":
    globals()[f"write_{sys.argv[1]}"](Path(sys.argv[2]))
