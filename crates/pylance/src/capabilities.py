"""Probes which optional calls the imported pylance has. The names are those of `Capability`."""

from __future__ import annotations

import inspect
import tempfile
from typing import TYPE_CHECKING

import lance
import pyarrow as pa
from lance.indices import IndexConfig
from lance.optimize import Compaction

if TYPE_CHECKING:
    from collections.abc import Callable


def has_parameter(function: Callable[..., object], parameter: str) -> bool:
    """Return whether `function` declares `parameter`."""
    return parameter in inspect.signature(function).parameters


def raises_message(text: str, call: Callable[[], object]) -> bool:
    """Return whether `call` raises an error that contains `text`."""
    try:
        call()
    except AttributeError:
        raise
    except BaseException as error:  # noqa: BLE001 - a Rust panic is not an Exception.
        return text in str(error)
    return False


def run_probe(probe: Callable[[], bool]) -> bool:
    """Return whether the capability exists. A call that exists and fails is left for the fuzzer to report."""
    try:
        return probe()
    except AttributeError:
        return False
    except BaseException:  # noqa: BLE001 - a Rust panic is not an Exception.
        return True


def probe_capabilities() -> list[str]:
    """Return the names of the capabilities that this pylance has."""
    with tempfile.TemporaryDirectory() as directory:
        ds = lance.write_dataset(pa.table({"id": [0, 1], "t": ["a", "b"]}), directory, max_rows_per_file=1)

        def has_index(kind: str) -> bool:
            config = IndexConfig(kind, {})
            return not raises_message("No scalar index plugin", lambda: ds.create_scalar_index("t", config))

        def plans_compact_remap() -> bool:
            return '"Compact"' in Compaction.plan(ds, {}).json()

        def has_compact_remap() -> bool:
            ds.update_config({"lance.compaction.index_remap_mode": "compact"})
            return plans_compact_remap()

        def has_staged_segments() -> bool:
            return not raises_message(
                "Vector column", lambda: ds.create_index_uncommitted("id", "BTREE", fragment_ids=[0])
            )

        probes: dict[str, Callable[[], bool]] = {
            # The next probe changes the configuration, so this one comes first.
            "compact_remap_by_default": plans_compact_remap,
            "compact_remap": has_compact_remap,
            "reuse_index_cleanup": lambda: any(hasattr(it, "cleanup_frag_reuse_index") for it in (ds, ds.optimize)),
            "read_reuse_index": lambda: hasattr(ds, "remap_row_addrs"),
            "deferred_commit": lambda: has_parameter(Compaction.commit, "options"),
            "repack": lambda: has_parameter(ds.optimize.compact_files, "max_data_files_per_fragment"),
            "source_limit": lambda: has_parameter(ds.optimize.compact_files, "max_source_fragments"),
            "fm": lambda: has_index("fm"),
            "geometry": lambda: has_index("rtree"),
            "staged_segments": has_staged_segments,
            "segment_limits": lambda: has_parameter(ds.optimize.optimize_indices, "max_rows_per_segment"),
            "write_mode": lambda: hasattr(ds.merge_insert("id"), "write_mode"),
            "updated_offsets": lambda: has_parameter(lance.LanceFragment.update_columns, "with_offsets"),
            "overlays": lambda: hasattr(lance.LanceOperation, "DataOverlay"),
            "tagged_reuse_index": lambda: has_parameter(lance.LanceOperation.Rewrite, "frag_reuse_index"),
            "in_memory": lambda: not raises_message("No object store", lambda: lance.dataset("shared-memory://none")),
        }
        return [name for name, probe in probes.items() if run_probe(probe)]
