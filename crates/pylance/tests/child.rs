//! The child process on real wheels: isolation, version checks, capabilities and limits.

use std::{env, fs, path::Path, process::Command};

use pylance::{
    Interpreter, ResourceLimits, Wheel,
    capabilities::{Installation, get_expected_capabilities},
    inspector::WheelInspector,
    install::install_release,
};
use semver::Version;
use table::{
    Scan,
    backend::{
        Backend, Capabilities, Capability, FailureKind, Storage,
        inspect::{Inspector, Revision},
    },
    scan::RowNumbering,
};

const RELEASE: Version = Version::new(15, 0, 0);
const CACHE_BYTES: usize = 1 << 20;

fn start_wheel(interpreter: &Interpreter) -> Wheel {
    Wheel::new(interpreter, Capabilities::new(), &env::temp_dir(), 0).unwrap()
}

/// Creates a virtual environment that reaches [`RELEASE`] through a `.pth` file, as `maturin develop`
/// does, and then runs the module `patch.py` in `directory`.
fn create_custom_build(directory: &Path, patch: &str) -> Interpreter {
    let base = install_release(&RELEASE).unwrap().path;
    let program = r#"
import os, sys, sysconfig, venv
directory = sys.argv[1]
venv.create(directory, symlinks=True)
packages = sysconfig.get_path("purelib")
with open(os.path.join(packages.replace(sys.prefix, directory), "custom.pth"), "w") as file:
    print(packages, directory, "import patch", sep="\n", file=file)"#;
    assert!(Command::new(base).args(["-c", program]).arg(directory).status().unwrap().success());
    fs::write(directory.join("patch.py"), patch).unwrap();
    Interpreter { release: Some(RELEASE), ..Interpreter::from_path(directory.join("bin/python")) }
}

/// The environment is process-wide, so this test runs itself again in a changed one.
#[test]
fn a_release_ignores_the_environment_and_the_working_directory() {
    const MARKER: &str = "REMAP_FUZZ_SHADOWED";
    if env::var_os(MARKER).is_some() {
        let interpreter = install_release(&RELEASE).unwrap();
        assert_eq!(
            Installation::probe(&interpreter, tempfile::tempdir().unwrap().path()).unwrap().release,
            RELEASE
        );
        WheelInspector::start(&interpreter, ResourceLimits::UNLIMITED).unwrap();
        // A user's interpreter follows PYTHONPATH, and still ignores the working directory.
        let own = Interpreter { is_isolated: false, ..interpreter };
        let failure = WheelInspector::start(&own, ResourceLimits::UNLIMITED).err().unwrap();
        assert!(failure.message.ends_with("imported pylance 1.2.3, expected 15.0.0"), "{failure}");
        return;
    }
    let [python_path, working_directory] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    fs::write(python_path.path().join("lance.py"), "__version__ = '1.2.3'").unwrap();
    for module in ["lance.py", "json.py"] {
        fs::write(working_directory.path().join(module), "raise SystemExit(9)").unwrap();
    }
    let output = Command::new(env::current_exe().unwrap())
        .arg("a_release_ignores_the_environment_and_the_working_directory")
        .env(MARKER, "1")
        .env("PYTHONPATH", python_path.path())
        .current_dir(working_directory.path())
        .output()
        .unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout);
    assert!(stdout.contains("1 passed"), "{stdout}");
}

#[test]
fn a_restarted_child_verifies_its_version() {
    let directory = tempfile::tempdir().unwrap();
    let mut wheel = start_wheel(&create_custom_build(directory.path(), ""));
    assert_eq!(wheel.evaluate::<()>("os._exit(7)").unwrap_err().kind, FailureKind::Crash);
    fs::write(directory.path().join("patch.py"), "import lance\nlance.__version__ = '16.0.0'")
        .unwrap();
    let failure = wheel.reset(Storage::Files).unwrap_err();
    assert_eq!(failure.kind, FailureKind::Environment);
    assert!(failure.message.ends_with("imported pylance 16.0.0, expected 15.0.0"), "{failure}");
}

#[test]
fn published_wheels_have_exactly_the_expected_capabilities() {
    for release in [Version::new(4, 0, 0), Version::new(12, 0, 0), RELEASE] {
        let installation = Installation::probe(
            &install_release(&release).unwrap(),
            tempfile::tempdir().unwrap().path(),
        )
        .unwrap();
        assert_eq!(installation.capabilities, get_expected_capabilities(&release), "{release}");
    }
}

#[test]
fn a_custom_build_reports_its_missing_calls() {
    let patch = "import lance
from lance.dataset import MergeInsertBuilder
del lance.LanceDataset.remap_row_addrs, lance.LanceOperation.DataOverlay, lance.LanceDataset.drop_index
MergeInsertBuilder.write_mode = property(lambda self: self.renamed)
lance.__version__ = '99.0.0-beta.1'";
    let directory = tempfile::tempdir().unwrap();
    let release = Some("99.0.0-beta.1".parse().unwrap());
    let interpreter = Interpreter { release, ..create_custom_build(directory.path(), patch) };
    // The wrapped release is before 16, which adds the cleanup.
    let expected = [
        Capability::ReuseIndexCleanup,
        Capability::ReadReuseIndex,
        Capability::WriteMode,
        Capability::Overlays,
    ];
    let installation =
        Installation::probe(&interpreter, tempfile::tempdir().unwrap().path()).unwrap();
    assert_eq!(installation.get_missing_capabilities(), expected.into());

    let mut wheel = start_wheel(&interpreter);
    let mut get_failure_kind = |source| wheel.evaluate::<()>(source).unwrap_err().kind;
    assert_eq!(get_failure_kind("LanceDataset.drop_index"), FailureKind::Environment);
    assert_eq!(get_failure_kind("lance.dataset('t', renamed=1)"), FailureKind::Environment);
    assert_eq!(get_failure_kind("None.version"), FailureKind::Error);
}

#[test]
fn the_fuzzer_child_is_killed_at_its_limits_and_restarted() {
    let mut wheel = start_wheel(&install_release(&RELEASE).unwrap());
    for (source, cpu_seconds, expected) in [
        ("while True: pass", 0.3, FailureKind::Timeout),
        ("import time; time.sleep(60)", 0.3, FailureKind::Timeout),
        ("import time; data = b'x' * (1 << 30); time.sleep(60)", 30.0, FailureKind::OutOfMemory),
    ] {
        wheel.set_limits(ResourceLimits { cpu_seconds, memory_mib: 1024 });
        wheel.reset(Storage::Files).unwrap();
        assert_eq!(wheel.evaluate::<()>(source).unwrap_err().kind, expected, "{source}");
    }
}

#[test]
fn the_inspector_child_is_killed_at_its_limits_and_restarted() {
    let patch = "import lance, time
def count_rows(self, filter):
    data = b'x' * int(filter)
    time.sleep(60)
lance.LanceDataset.count_rows = count_rows";
    let directory = tempfile::tempdir().unwrap();
    let interpreter = create_custom_build(directory.path(), patch);
    let uri = write_table(&interpreter, directory.path());
    for (byte_count, cpu_seconds, expected) in
        [(0, 0.5, FailureKind::Timeout), (1 << 30, 30.0, FailureKind::OutOfMemory)]
    {
        let limits = ResourceLimits { cpu_seconds, memory_mib: 1024 };
        let mut inspector = WheelInspector::start(&interpreter, limits).unwrap();
        inspector.open(&uri, &Revision::default(), CACHE_BYTES).unwrap();
        let failure = inspector.count_rows(Some(&byte_count.to_string())).unwrap_err();
        assert_eq!(failure.kind, expected);
        inspector.open(&uri, &Revision::default(), CACHE_BYTES).unwrap();
        assert_eq!(inspector.get_overview().unwrap().version, 3);
    }
}

/// Writes a table with a blob column and two indexes under `directory`, and returns its URI.
fn write_table(interpreter: &Interpreter, directory: &Path) -> String {
    let uri = directory.join("table").to_str().unwrap().to_owned();
    let source = format!(
        r#"blob = pa.field("blob", pa.large_binary(), metadata={{"lance-encoding:blob": "true"}})
schema = pa.schema([("id", pa.int64()), ("color", pa.string()), blob])
rows = pa.table([[0, 1, 2], ["red", "blue", "red"], [b"a", b"b", b"c"]], schema=schema)
ds = lance.write_dataset(rows, {uri:?}, enable_stable_row_ids=True)
ds.create_scalar_index("id", "BTREE")
ds.create_scalar_index("color", "BITMAP")"#
    );
    start_wheel(interpreter).evaluate::<()>(&source).unwrap();
    uri
}

#[test]
fn the_inspector_reads_rows_and_the_indexes_that_its_release_ignores() {
    let directory = tempfile::tempdir().unwrap();
    let uri = write_table(&install_release(&RELEASE).unwrap(), directory.path());
    let reader = install_release(&Version::new(12, 0, 0)).unwrap();
    let mut inspector = WheelInspector::start(&reader, ResourceLimits::UNLIMITED).unwrap();
    inspector.open(&uri, &Revision::default(), CACHE_BYTES).unwrap();

    let overview = inspector.get_overview().unwrap();
    assert!(overview.indexes.is_empty());
    assert_eq!(inspector.read_index_names().unwrap(), ["id_idx", "color_idx"]);
    assert!(!overview.manifest.is_legacy_format());
    let columns = overview.manifest.fields.iter().filter(|field| field.parent_id < 0);
    let is_blob = Vec::from_iter(columns.map(|field| field.is_blob()));
    assert_eq!(is_blob, [false, false, true]);

    assert_eq!(inspector.count_rows(Some("color = 'red'")), Ok(2));
    assert_eq!(inspector.take(RowNumbering::RowId, &[2, 0], &["id".into()]).unwrap().num_rows(), 2);
    assert_eq!(inspector.take_blobs("blob", &[1]), Ok(vec![Some(b"b".to_vec())]));
    let scans = ["absent = 1", "id > 0"].map(|filter| Scan::from_filter(filter.into()));
    let mut results = Vec::new();
    inspector
        .run_scans(&scans, &mut |index, batch| {
            results.push((index, batch.ok().map(|it| it.num_rows())))
        })
        .unwrap();
    assert_eq!(results, [(0, None), (1, Some(2))]);
}
