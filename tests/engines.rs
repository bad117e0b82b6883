//! `run --engine`, in a checkout whose engine is a shell script.

use std::{fs, os::unix::fs::PermissionsExt, path::Path, process::Command};

const PROGRAM: &str = env!("CARGO_BIN_EXE_remap-fuzz");
const BUILD_SCRIPT: &str = "echo \"$PWD/engine\"";
/// Reports one case to the journal, as a fuzzer binary does.
const REPORT_ONE_CASE: &str = r#"echo '{"Statistics":{"cases":1,"partial_cases":0,"failing_cases":0,"addresses":1,"features":{},"known":{}}}' >>journal"#;

fn run_program(program: &Path, directory: &Path, arguments: &str) -> (i32, String) {
    let output =
        Command::new(program).args(arguments.split(' ')).current_dir(directory).output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

fn run_with_stub_engine(
    build: &str,
    engine: &str,
    lock: &[u8],
    length_option: &str,
) -> (i32, String) {
    let checkout = tempfile::tempdir().unwrap();
    fs::create_dir(checkout.path().join("scripts")).unwrap();
    fs::write(checkout.path().join("Cargo.lock"), lock).unwrap();
    for (name, script) in [("scripts/build-fuzzer", build), ("engine", engine)] {
        fs::write(checkout.path().join(name), format!("#!/bin/sh\n{script}\n")).unwrap();
        fs::set_permissions(checkout.path().join(name), PermissionsExt::from_mode(0o755)).unwrap();
    }
    run_program(
        PROGRAM.as_ref(),
        checkout.path(),
        &format!("run step --engine libfuzzer --jobs 1 {length_option}"),
    )
}

// A single test, because executing a file fails while another thread's child has it open for
// writing.
#[test]
fn engine_failures_do_not_pass() {
    let lock = fs::read("Cargo.lock").unwrap();
    let save_artifact = |name| {
        format!(
            "[ -e {name} ] && exit; {REPORT_ONE_CASE}; echo x >{name}; echo Test unit written to; exit 1"
        )
    };
    for (build, engine, status, text) in [
        (BUILD_SCRIPT, REPORT_ONE_CASE, 0, "No findings"),
        (BUILD_SCRIPT, &save_artifact("timeout-1"), 0, "Skipped 1 file: exceeded a limit"),
        ("exit 1", REPORT_ONE_CASE, 2, "could not be built"),
        (BUILD_SCRIPT, "echo nothing to do", 2, "ran no case:\nnothing to do"),
        (BUILD_SCRIPT, &format!("{REPORT_ONE_CASE}; exit 3"), 2, "libFuzzer failed"),
        (BUILD_SCRIPT, &save_artifact("crash-1"), 2, "passes in this program"),
    ] {
        let (actual_status, output) = run_with_stub_engine(build, engine, &lock, "--cases 1");
        assert!(actual_status == status && output.contains(text), "{engine}: {output}");
        assert_eq!(output.contains("No findings"), status == 0, "{output}");
    }
    let (status, output) = run_with_stub_engine(BUILD_SCRIPT, REPORT_ONE_CASE, &lock, "--time 600");
    assert!(status == 3 && output.contains("the engine exited before the time limit"), "{output}");
    let (status, output) =
        run_with_stub_engine(BUILD_SCRIPT, REPORT_ONE_CASE, b"another Lance", "--cases 1");
    assert!(status == 2 && output.contains("another Lance"), "{output}");

    let install_directory = tempfile::tempdir().unwrap();
    let installed = install_directory.path().join("remap-fuzz");
    fs::copy(PROGRAM, &installed).unwrap();
    for (arguments, text) in
        [("run --engine afl", "needs a checkout"), ("run id_cost --engine afl", "measures time")]
    {
        let (status, output) = run_program(&installed, install_directory.path(), arguments);
        assert!(status == 2 && output.contains(text), "{output}");
    }
}
