//! What releases after 15.0.0 change, emulated on that release, and the installation of previews.

use std::{fs, path::Path, process::Command};

use serde_json::{Value, json};
use tempfile::tempdir;

use crate::{cli::*, custom_build::CustomBuild};

/// Appends the remap mode of each `compact_files` to the file `modes`. It needs `DEFAULT_MODE`.
const RECORD_REMAP_MODES: &str = r#"
from lance.dataset import DatasetOptimizer
from lance.optimize import Compaction
import functools, types
KEY, compact_files, plan = "lance.compaction.index_remap_mode", DatasetOptimizer.compact_files, Compaction.plan
@functools.wraps(compact_files)
def record_mode(self, **options):
    with open(directory + "/modes", "a") as file:
        print(self._dataset.config().get(KEY, DEFAULT_MODE), file=file)
    return compact_files(self, **options)
def plan_with_default_mode(ds, options):
    text = plan(ds, options).json()
    text = text if KEY in ds.config() else text.replace("Direct", DEFAULT_MODE.title())
    return types.SimpleNamespace(json=lambda: text)
DatasetOptimizer.compact_files, Compaction.plan = record_mode, staticmethod(plan_with_default_mode)"#;

/// A cleanup that is correct once every index has been rebuilt.
const DROP_REUSE_INDEX: &str = "lambda ds: ds.drop_index('__lance_frag_reuse')";

/// Replays `steps` on an indexed table of six fragments, and returns the report.
fn replay_steps(build: &CustomBuild, stable_row_ids: bool, steps: &[Value], status: i32) -> Value {
    let index = json!({ "create_index": { "name": "n", "column": "n", "kind": "btree" } });
    let steps = [&index].into_iter().chain(steps).map(|step| json!({ "do": step }));
    let case = json!({
        "table": { "stable_row_ids": stable_row_ids },
        "columns": [{ "name": "n", "type": "int64" }],
        "rows": { "ids": { "start": 0, "end": 6 }, "rows_per_fragment": 1, "fill": "unique" },
        "steps": steps.collect::<Vec<_>>(),
    });
    let path = build.directory.path().join("case.json");
    fs::write(&path, json!({ "format": 3, "target": "dataset", "case": case }).to_string())
        .unwrap();
    run_for_report(&format!("replay {path:?} --no-known --lance {:?}", build.get_python()), status)
}

#[test]
#[cfg_attr(feature = "dataset", ignore = "the same as in the default build")]
fn each_compaction_gets_its_remap_mode_under_either_default() {
    let compact = |is_compact: bool, deferred: bool| json!({ "compact": { "compact_remap": is_compact, "deferred": deferred } });
    for (default_mode, is_default_compact) in [("direct", false), ("compact", true)] {
        let build =
            CustomBuild::new(&format!("DEFAULT_MODE = {default_mode:?}{RECORD_REMAP_MODES}"));
        // Stable row ids make Lance reject the deferred compaction, which leaves its mode set.
        let steps = [
            compact(false, false),
            compact(true, false),
            compact(!is_default_compact, true),
            compact(is_default_compact, false),
        ];
        replay_steps(&build, true, &steps, 0);
        let other_mode = if is_default_compact { "direct" } else { "compact" };
        let modes = fs::read_to_string(build.directory.path().join("modes")).unwrap();
        assert_eq!(Vec::from_iter(modes.lines()), ["direct", "compact", other_mode, default_mode]);
    }
}

#[test]
#[cfg_attr(feature = "dataset", ignore = "the same as in the default build")]
fn a_cleanup_of_the_fragment_reuse_index_is_called_and_checked() {
    let steps = [json!({ "compact": { "deferred": true } }), json!({ "drain_reuse_index": {} })];
    let on_table = |function| format!("lance.LanceDataset.cleanup_frag_reuse_index = {function}");
    let on_optimizer = format!(
        "from lance.dataset import DatasetOptimizer\n\
         DatasetOptimizer.cleanup_frag_reuse_index = lambda self: ({DROP_REUSE_INDEX})(self._dataset)"
    );
    for patch in [on_table(DROP_REUSE_INDEX), on_optimizer] {
        replay_steps(&CustomBuild::new(&patch), false, &steps, 0);
    }
    let report = replay_steps(&CustomBuild::new(&on_table("lambda ds: None")), false, &steps, 1);
    assert_eq!(report["findings"][0]["property"], "history_drains", "{report:#}");
}

/// Writes a wheel of pylance `version` that imports the latest release under that version.
fn write_preview_wheel(directory: &Path, version: &str) {
    const SCRIPT: &str = r#"
import sys, sysconfig, zipfile
directory, version = sys.argv[1:]
with zipfile.ZipFile(f"{directory}/pylance-{version}-py3-none-any.whl", "w") as wheel:
    metadata = f"pylance-{version}.dist-info"
    wheel.writestr("preview.pth", f"{sysconfig.get_path('purelib')}\nimport lance; lance.__version__ = {version!r}\n")
    wheel.writestr(f"{metadata}/METADATA", f"Metadata-Version: 2.1\nName: pylance\nVersion: {version}\n")
    wheel.writestr(f"{metadata}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
    wheel.writestr(f"{metadata}/RECORD", "")"#;
    let mut command = Command::new(install_python(LATEST_RELEASE));
    expect_status(&command.args(["-c", SCRIPT]).arg(directory).arg(version).output().unwrap(), 0);
}

fn replay_with_preview_index(index: &Path, lance: &str, expected_status: i32) -> String {
    let replay = format!("replay {FIXED_BUG_CASE} --no-known --json --lance {lance}");
    let output = build_command(&replay).env("REMAP_FUZZ_PREVIEW_INDEX", index).output().unwrap();
    expect_status(&output, expected_status)
}

#[test]
#[cfg_attr(feature = "dataset", ignore = "the same as in the default build")]
fn previews_are_installed_from_the_preview_index() {
    let index = tempdir().unwrap();
    let wheels = index.path().join("pylance");
    fs::create_dir(&wheels).unwrap();
    let mut links = String::new();
    for version in ["15.1.0b9", "15.1.0b10"] {
        write_preview_wheel(&wheels, version);
        links += &format!("<a href=\"pylance-{version}-py3-none-any.whl\">{version}</a>\n");
    }
    fs::write(wheels.join("index.html"), links).unwrap();
    for (directory, lance, expected) in [
        (index.path(), "preview", "15.1.0b10 (wheel)"),
        (&wheels, "preview", "15.1.0b10 (wheel)"),
        (index.path(), "15.1.0b9", "15.1.0b9 (wheel)"),
    ] {
        let text = replay_with_preview_index(directory, lance, 0);
        assert!(text.contains(expected), "{text}");
    }
}

#[test]
#[cfg_attr(feature = "dataset", ignore = "the same as in the default build")]
fn a_missing_preview_is_not_replaced_by_a_release() {
    let index = tempdir().unwrap();
    let text = replay_with_preview_index(index.path(), "preview", 2);
    assert!(text.contains("in the preview index"), "{text}");
    let text = replay_with_preview_index(&index.path().join("missing"), "preview", 2);
    assert!(text.contains("neither a URL nor a directory"), "{text}");
}
