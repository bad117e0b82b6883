//! Runs copies of the scripts, with stubs for the tools that build or download.

use std::{fs, path::PathBuf, process::Command};

use tempfile::{TempDir, tempdir};

/// The tools of a minimal Debian that the scripts use.
const SYSTEM_TOOLS: &str =
    "awk cat cp cut date dirname git grep gzip id mkdir mktemp paste rm sed sort tail tar";

struct ScriptFixture(TempDir);

impl ScriptFixture {
    fn new() -> Self {
        let fixture = Self(tempdir().unwrap());
        let source = env!("CARGO_MANIFEST_DIR");
        let source = shlex::try_quote(source).unwrap();
        fixture.run_shell(&format!(
            "cp -r {source}/{{scripts,build.rs,Cargo.toml,Cargo.lock}} . && mkdir fuzz && cp {source}/fuzz/Cargo.toml fuzz &&
             mkdir bin &&
             for tool in bash {SYSTEM_TOOLS}; do ln -s $(command -v $tool) bin/; done"
        ));
        fixture
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read_file(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn run_shell(&self, commands: &str) -> String {
        let output =
            Command::new("bash").args(["-ec", commands]).current_dir(&self.0).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    /// Returns the exit status and output of `script`. The shell functions in `stubs` replace
    /// tools.
    fn run_script(&self, stubs: &str, script: &str) -> (i32, String) {
        fs::write(self.path("stubs"), stubs).unwrap();
        let mut command = Command::new(self.path("bin/bash"));
        command.args(script.split(' ')).current_dir(&self.0).env_clear();
        command.env("PATH", self.path("bin")).env("BASH_ENV", self.path("stubs"));
        let output = command.env("HOME", self.0.path()).output().unwrap();
        let output_text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        (output.status.code().unwrap(), output_text)
    }
}

/// Returns a Cargo stub that resolves `version` of lance-core, and whose `check` has
/// `check_status`.
fn stub_cargo(version: &str, check_status: u8) -> String {
    format!("cargo() {{ [ $1 = tree ] || return {check_status}; echo 'lance-core v{version}'; }}")
}

#[test]
fn use_lance_resolves_the_exact_ref_name() {
    let fixture = ScriptFixture::new();
    let main = fixture.run_shell(
        "git init -q -b main lance && cd lance
         git config user.name test && git config user.email test@example.com
         git commit -q --allow-empty -m first && git tag -a -m tag v1 && git tag both
         git rev-parse HEAD
         git checkout -q -b release/main && git commit -q --allow-empty -m second && git branch both",
    );
    let use_lance = |name: &str| {
        let script = format!("scripts/use-lance file://{}#{name}", fixture.path("lance").display());
        fixture.run_script(&stub_cargo("16.0.0", 0), &script)
    };
    for name in ["main", "v1", "refs/tags/both", &main] {
        let (status, output_text) = use_lance(name);
        assert_eq!(status, 0, "{output_text}");
        assert!(fixture.read_file("Cargo.toml").contains(&format!("rev = \"{main}\"")), "{name}");
    }
    for (name, message) in [("both", "both a branch and a tag"), ("mian", "has no branch")] {
        let (status, output_text) = use_lance(name);
        assert!(status == 2 && output_text.contains(message), "{output_text}");
    }
}

#[test]
fn use_lance_rejects_a_release_that_does_not_build() {
    let fixture = ScriptFixture::new();
    let before = fixture.read_file("Cargo.toml");
    let (status, output_text) =
        fixture.run_script(&stub_cargo("11.0.0", 101), "scripts/use-lance 11.0.0");
    assert!(
        status == 2 && output_text.contains("do not build against lance-core v11.0.0"),
        "{output_text}"
    );
    assert_eq!(fixture.read_file("Cargo.toml"), before);
}

#[test]
fn use_lance_keeps_the_frozen_crates_and_those_that_a_release_lacks() {
    let fixture = ScriptFixture::new();
    let before = fixture.read_file("Cargo.toml");
    let release_without_runtime = r#"cargo() {
        ! grep -q '^lance-table-runtime = { version = "=16' Cargo.toml || return 101
        printf 'lance-core v16.0.0\narrow-array v60.1.0\n'
    }"#;
    let (status, output_text) =
        fixture.run_script(release_without_runtime, "scripts/use-lance 16.0.0");
    assert_eq!(status, 0, "{output_text}");
    let manifest = fixture.read_file("Cargo.toml");
    for line in [
        r#"lance-table = { version = "=16.0.0" }"#,
        r#"lance-io = { version = "=16.0.0", default-features = false }"#,
        r#"lance-table-runtime = { version = "=15.0.0" }"#,
        r#"frozen-lance-table = { version = "=14.0.2", package = "lance-table" }"#,
        r#"arrow-array = "60""#,
    ] {
        assert!(manifest.lines().any(|actual| actual == line), "{line} is not in:\n{manifest}");
    }
    assert_eq!(fixture.run_script(&stub_cargo("15.0.0", 0), "scripts/use-lance --reset").0, 0);
    assert_eq!(fixture.read_file("Cargo.toml"), before);
}

#[test]
fn setup_rejects_a_protoc_that_lance_cannot_use() {
    let ubuntu_20_04 = r#"apt-get() { :; }; sudo() { :; }
        protoc() { echo libprotoc 3.6.1; [[ $* != *proto3_optional* ]]; }"#;
    let (status, output_text) =
        ScriptFixture::new().run_script(ubuntu_20_04, "scripts/setup protoc");
    assert!(
        status == 2 && output_text.contains("3.12 or later") && output_text.contains("3.6.1"),
        "{output_text}"
    );
}

#[test]
fn setup_installs_actionlint_only_with_a_valid_checksum() {
    for (checksum_status, status) in [(0, 0), (1, 2)] {
        let fixture = ScriptFixture::new();
        let stubs = format!(
            r#"uname() {{ echo Linux x86_64; }}; sha256sum() {{ return {checksum_status}; }}
            curl() {{ : >actionlint; tar -czf "$3" actionlint; }}"#
        );
        let (actual_status, output_text) = fixture.run_script(&stubs, "scripts/setup actionlint");
        assert_eq!(actual_status, status, "{output_text}");
        assert_eq!(fixture.path(".cargo/bin/actionlint").exists(), status == 0);
    }
}

#[test]
fn nightly_passes_the_seen_and_known_directories() {
    let fixture = ScriptFixture::new();
    fs::create_dir(fixture.path("accepted")).unwrap();
    let stubs = r#"cargo-fuzz() { :; }; cargo() { echo "$@"; return 3; }"#;
    let (status, output_text) = fixture.run_script(stubs, "scripts/nightly random 1 step");
    assert!(
        status == 3 && output_text.contains("--seen findings/seen --known accepted step"),
        "{output_text}"
    );
    let workflow = fs::read_to_string(".github/workflows/nightly.yml").unwrap();
    assert!(workflow.lines().any(|line| line.trim() == "findings/seen"), "it is not cached");
}

#[test]
fn patch_applied_to_a_checkout_equals_the_patched_crate() {
    let fixture = ScriptFixture::new();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/patch-lance");
    let script = shlex::try_quote(script).unwrap();
    let index = "rust/lance-table/src/system_index/frag_reuse.rs";
    // Reversing the patch on the patched crate gives a Lance without our remap.
    fixture.run_shell(&format!(
        "{script} >lance.patch && {script} --into built/rust/lance-table && cp -r built lance && cd lance
         git init -q && grep -q composed {index}
         grep -A8 'pub fn remap_row_ids_record_batch' {index} | grep -q 'assert_eq!(batch.schema().fields().len(), 2)'
         git apply --reverse ../lance.patch && test -z \"$(grep -rl 'composed::' rust)\"
         git apply ../lance.patch && diff -r rust ../built/rust"
    ));
}
