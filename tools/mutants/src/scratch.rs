//! A copy of the harness that depends on a copy of Lance, and the executables built from them.

use std::{
    collections::BTreeSet,
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, anyhow, ensure};
use itertools::Itertools;
use serde::Deserialize;
use walkdir::WalkDir;

use crate::{
    catalog::{self, Mutant},
    layer::{Layer, SourceFile},
    process::capture_stdout,
    switch::{BlockIndex, MutatedBlock, SourceEdit},
};

/// Git pathspecs of the files whose content can change a fuzzer's result.
const HARNESS_SOURCES: [&str; 6] =
    ["Cargo.toml", "Cargo.lock", "crates", "fuzz", "known-bugs", "src"];
/// `scripts/use-lance` rewrites these in the copy.
const MANIFESTS: [&str; 2] = ["Cargo.toml", "Cargo.lock"];
/// `scripts/use-lance` creates this file, so it shows that the copy's manifests are rewritten.
const PINNED_LOCK: &str = ".pinned.lock";

#[derive(Clone, Copy, PartialEq)]
pub enum BuildProfile {
    Release,
    Dev,
}

/// The path of the executable, or the compiler's errors.
pub type BuildResult = Result<PathBuf, Vec<CompilerDiagnostic>>;

/// The fields that are used of a line of `cargo --message-format=json`.
#[derive(Deserialize)]
struct CargoMessage {
    executable: Option<PathBuf>,
    message: Option<CompilerDiagnostic>,
}

#[derive(Deserialize)]
pub struct CompilerDiagnostic {
    level: String,
    rendered: Option<String>,
    spans: Vec<DiagnosticSpan>,
}

#[derive(Deserialize)]
struct DiagnosticSpan {
    file_name: String,
    byte_start: usize,
}

/// A file that is mutated, with its released text.
struct ReleasedSource {
    file: &'static SourceFile,
    text: String,
}

pub struct ScratchWorkspace {
    layer: Layer,
    checkout: PathBuf,
    /// The checkout's target directory. Builds reuse its dependencies, and keep its executables.
    target_directory: PathBuf,
    pub directory: PathBuf,
    sources: Vec<ReleasedSource>,
    /// A mutant's id is its index here.
    pub mutants: Vec<Mutant>,
    /// A hash of the files in [`HARNESS_SOURCES`].
    pub harness_digest: u64,
}

impl ScratchWorkspace {
    pub fn create(layer: Layer, checkout: &Path, target_directory: &Path) -> Result<Self> {
        let mut workspace = Self {
            layer,
            checkout: checkout.into(),
            target_directory: target_directory.into(),
            directory: target_directory.join("mutants").join(layer.name()),
            sources: Vec::new(),
            mutants: Vec::new(),
            harness_digest: 0,
        };
        workspace.copy_lance()?;
        workspace.copy_harness()?;
        Ok(workspace)
    }

    pub fn get_package_directory(&self, package: &str) -> PathBuf {
        self.directory.join("lance/rust").join(package)
    }

    fn copy_lance(&mut self) -> Result<()> {
        let mut command = Command::new("cargo");
        command.args(["metadata", "--format-version=1", "--all-features"]);
        command.current_dir(&self.checkout);
        let metadata = serde_json::from_str(&capture_stdout(&mut command)?)?;
        let mut patches = String::new();
        for package in self.layer.iter_source_files().map(|file| file.package).unique() {
            let released = find_released_package(&metadata, package)?;
            for entry in WalkDir::new(&released) {
                let path = entry?.into_path();
                let copy = self.get_package_directory(package).join(path.strip_prefix(&released)?);
                if path.is_file() && !copy.exists() {
                    write_if_changed(&copy, &fs::read(path)?)?;
                }
            }
            for file in self.layer.iter_source_files().filter(|file| file.package == package) {
                let text = fs::read_to_string(released.join(file.path))?;
                self.sources.push(ReleasedSource { file, text });
                self.mutants.extend(catalog::list_mutants(file, &released)?);
            }
            patches += &format!("{package} = {{ path = \"rust/{package}\" }}\n");
        }
        let manifest = format!(
            "[workspace]\nmembers = [\"rust/*\"]\nresolver = \"3\"\n[profile.dev]\ndebug = false\n\
             [patch.crates-io]\n{patches}"
        );
        write_if_changed(&self.directory.join("lance/Cargo.toml"), manifest.as_bytes())?;
        let lock_file = self.directory.join("lance/Cargo.lock");
        if !lock_file.exists() {
            fs::copy(self.checkout.join("Cargo.lock"), lock_file)?;
        }
        Ok(())
    }

    /// Lists the checkout's files that match `pathspecs` and are not ignored, with relative paths.
    /// Symbolic links are followed.
    fn list_checkout_files(&self, pathspecs: &[&str]) -> Result<BTreeSet<PathBuf>> {
        let mut command = Command::new("git");
        command.args(["ls-files", "--cached", "--others", "--exclude-standard"]).args(pathspecs);
        let listing = capture_stdout(command.current_dir(&self.checkout))?;
        let is_file = |path: &PathBuf| self.checkout.join(path).is_file();
        Ok(listing.lines().map(PathBuf::from).filter(is_file).collect())
    }

    fn copy_harness(&mut self) -> Result<()> {
        let harness = self.directory.join("harness");
        let mut hasher = DefaultHasher::new();
        for path in self.list_checkout_files(&HARNESS_SOURCES)? {
            fs::read(self.checkout.join(path))?.hash(&mut hasher);
        }
        self.harness_digest = hasher.finish();
        let paths = self.list_checkout_files(&["."])?;

        // Cargo would build a file that has since been removed from the checkout.
        for directory in ["benches", "corpus", "crates", "examples", "known-bugs", "src", "tests"] {
            for entry in WalkDir::new(harness.join(directory)).into_iter().flatten() {
                let relative_path = entry.path().strip_prefix(&harness)?;
                if entry.file_type().is_file() && !paths.contains(relative_path) {
                    fs::remove_file(entry.path())?;
                }
            }
        }
        let mut must_rewrite_manifests = !harness.join(PINNED_LOCK).exists();
        for path in paths {
            let original = self.checkout.join(&path);
            let content = fs::read(&original)?;
            if MANIFESTS.iter().any(|manifest| path == Path::new(manifest)) {
                // Rewriting a manifest causes a rebuild, so it waits until the original changes.
                let snapshot = self.directory.join(path).with_added_extension("original");
                must_rewrite_manifests |= write_if_changed(&snapshot, &content)?;
            } else if write_if_changed(&harness.join(&path), &content)? {
                fs::set_permissions(harness.join(path), fs::metadata(original)?.permissions())?;
            }
        }
        if must_rewrite_manifests {
            self.rewrite_manifests(&harness)?;
        }
        Ok(())
    }

    /// Makes the copy in `harness` depend on the copy of Lance.
    fn rewrite_manifests(&self, harness: &Path) -> Result<()> {
        // Without the file, an interrupted rewrite is repeated by the next run.
        fs::remove_file(harness.join(PINNED_LOCK)).ok();
        let manifest = fs::read_to_string(self.checkout.join("Cargo.toml"))?;
        let manifest = set_prerelease_version(&manifest, self.layer.name())?;
        write_if_changed(&harness.join("Cargo.toml"), manifest.as_bytes())?;
        let lock_file = fs::read(self.checkout.join("Cargo.lock"))?;
        write_if_changed(&harness.join("Cargo.lock"), &lock_file)?;
        let mut use_lance = Command::new(harness.join("scripts/use-lance"));
        capture_stdout(use_lance.arg(self.directory.join("lance")))?;
        Ok(())
    }

    fn write_source(&self, file: &SourceFile, text: &str) -> Result<()> {
        write_if_changed(
            &self.get_package_directory(file.package).join(file.path),
            text.as_bytes(),
        )?;
        Ok(())
    }

    fn get_edit(&self, mutant_id: usize) -> SourceEdit<'_> {
        let Mutant { byte_range, replacement, .. } = &self.mutants[mutant_id];
        SourceEdit { mutant_id, byte_range: byte_range.clone(), replacement }
    }

    /// Returns the ids of the mutants outside any block, each of which needs its own build.
    pub fn find_constant_mutants(&self) -> Result<BTreeSet<usize>> {
        let mut ids = BTreeSet::new();
        for ReleasedSource { file, text } in &self.sources {
            let blocks = BlockIndex::parse(text)?;
            ids.extend(self.mutants.iter().positions(|mutant| {
                mutant.file == *file && blocks.find_enclosing_block(&mutant.byte_range).is_none()
            }));
        }
        Ok(ids)
    }

    /// Applies every mutant that can be switched at run time. Returns the ids of those that do not
    /// compile, which are left out.
    pub fn apply_switched_mutants(&self) -> Result<Vec<usize>> {
        let cache_path = self.directory.join("unviable.json");
        let mut unviable_names: BTreeSet<String> = match fs::read(&cache_path) {
            Ok(json) => serde_json::from_slice(&json)?,
            Err(_) => BTreeSet::new(),
        };
        loop {
            let mutated_blocks = self.write_switched_sources(&unviable_names)?;
            let Err(errors) = self.build_harness(BuildProfile::Release)? else {
                let is_unviable = |mutant: &Mutant| unviable_names.contains(&mutant.name);
                return Ok(self.mutants.iter().positions(is_unviable).collect());
            };
            let previous_count = unviable_names.len();
            for error in &errors {
                let Some(mutant) = self.find_failing_mutant(error, &mutated_blocks) else {
                    continue;
                };
                ensure!(
                    mutant.set == catalog::MECHANICAL_SET,
                    "mutant {} does not compile:\n{}",
                    mutant.name,
                    error.rendered.as_deref().unwrap_or_default()
                );
                unviable_names.insert(mutant.name.clone());
            }
            ensure!(
                unviable_names.len() > previous_count,
                "the mutated copy does not build:\n{}",
                render_errors(&errors)
            );
            write_if_changed(&cache_path, &serde_json::to_vec(&unviable_names)?)?;
        }
    }

    fn write_switched_sources(
        &self,
        excluded_names: &BTreeSet<String>,
    ) -> Result<Vec<MutatedBlock>> {
        let mut mutated_blocks = Vec::new();
        for ReleasedSource { file, text } in &self.sources {
            let is_included =
                |mutant: &Mutant| mutant.file == *file && !excluded_names.contains(&mutant.name);
            let edits = self.mutants.iter().positions(is_included).map(|id| self.get_edit(id));
            let switched = BlockIndex::parse(text)?.insert_switches(&edits.collect_vec());
            self.write_source(file, &switched.text)?;
            mutated_blocks.extend(switched.mutated_blocks);
        }
        Ok(mutated_blocks)
    }

    /// Returns the mutant whose block contains a span of `error`.
    fn find_failing_mutant(
        &self,
        error: &CompilerDiagnostic,
        mutated_blocks: &[MutatedBlock],
    ) -> Option<&Mutant> {
        for span in &error.spans {
            for block in mutated_blocks {
                let mutant = &self.mutants[block.mutant_id];
                if block.byte_range.contains(&span.byte_start)
                    && span.file_name.ends_with(&mutant.file.get_qualified_path())
                {
                    return Some(mutant);
                }
            }
        }
        None
    }

    /// Applies one mutant without a switch, and reverts all others.
    pub fn apply_single_mutant(&self, mutant_id: usize) -> Result<()> {
        for ReleasedSource { file, text } in &self.sources {
            if *file == self.mutants[mutant_id].file {
                self.write_source(file, &self.get_edit(mutant_id).apply(text, 0..text.len()))?;
            } else {
                self.write_source(file, text)?;
            }
        }
        Ok(())
    }

    /// `workspace` is `harness` or `lance`.
    fn create_command(&self, program: &Path, workspace: &str, build_directory: &Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.directory.join(workspace)).stderr(Stdio::inherit());
        command.env("CARGO_TARGET_DIR", self.directory.join("target"));
        command.env("CARGO_BUILD_BUILD_DIR", build_directory);
        command
    }

    pub fn build_harness(&self, profile: BuildProfile) -> Result<BuildResult> {
        let mut cargo = self.create_command("cargo".as_ref(), "harness", &self.target_directory);
        cargo.args(["build", "--features", self.layer.get_cargo_feature()]);
        if profile == BuildProfile::Release {
            cargo.arg("--release");
        }
        run_cargo_build(cargo)
    }

    pub fn build_libfuzzer(&self, target: &str) -> Result<PathBuf> {
        let script = self.directory.join("harness/scripts/build-fuzzer");
        let build_directory = self.target_directory.join("libfuzzer");
        let mut command = self.create_command(&script, "harness", &build_directory);
        Ok(capture_stdout(command.args(["libfuzzer", target]))?.trim_end().into())
    }

    /// Builds Lance's own unit tests of the package of `file`.
    pub fn build_tests(&self, file: &SourceFile) -> Result<PathBuf> {
        // In a shared build directory, Cargo would confuse the layers' copies of one package.
        let build_directory = self.directory.join("tests");
        let mut cargo = self.create_command("cargo".as_ref(), "lance", &build_directory);
        cargo.args(["test", "--no-run", "--lib", "--no-default-features"]);
        cargo.args(["--package", file.package]);
        run_cargo_build(cargo)?.map_err(|errors| {
            anyhow!("the tests of {} do not build:\n{}", file.package, render_errors(&errors))
        })
    }
}

/// Returns the directory of the registry's newest copy of `package`, from the output of `cargo metadata`.
/// An older copy belongs to the frozen backend.
fn find_released_package(metadata: &serde_json::Value, package: &str) -> Result<PathBuf> {
    let packages = metadata["packages"].as_array().into_iter().flatten();
    let manifest_path = packages
        .filter(|candidate| candidate["name"] == package)
        .max_by_key(|candidate| semver::Version::parse(candidate["version"].as_str()?).ok())
        .filter(|newest| !newest["source"].is_null())
        .and_then(|released| released["manifest_path"].as_str())
        .with_context(|| format!("{package} is not a release; run `scripts/use-lance --reset`"))?;
    Ok(Path::new(manifest_path).with_file_name(""))
}

/// Appends `-{suffix}` to the workspace's version in `manifest`. With different versions, the
/// copy's packages share no artifacts with those of the checkout in one build directory.
fn set_prerelease_version(manifest: &str, suffix: &str) -> Result<String> {
    let parsed: toml::Value = toml::from_str(manifest)?;
    let version = parsed["workspace"]["package"]["version"].as_str();
    let version = version.context("workspace.package.version is not a string")?;
    let (old, new) =
        (format!("version = \"{version}\""), format!("version = \"{version}-{suffix}\""));
    let rewrite_line = |line: &str| {
        let is_own_version = line.starts_with("version") || line.starts_with("remap-fuzz");
        if is_own_version { line.replace(&old, &new) } else { line.to_owned() }
    };
    Ok(manifest.split_inclusive('\n').map(rewrite_line).collect())
}

fn run_cargo_build(mut cargo: Command) -> Result<BuildResult> {
    let output = cargo.arg("--message-format=json").output()?;
    let mut executable = None;
    let mut errors = Vec::new();
    for message in serde_json::Deserializer::from_slice(&output.stdout).into_iter() {
        let message: CargoMessage = message?;
        executable = message.executable.or(executable);
        errors.extend(message.message.filter(|diagnostic| diagnostic.level == "error"));
    }
    if !errors.is_empty() {
        return Ok(Err(errors));
    }
    ensure!(output.status.success(), "cargo failed with {}", output.status);
    Ok(Ok(executable.context("cargo built no executable")?))
}

fn render_errors(errors: &[CompilerDiagnostic]) -> String {
    errors.iter().filter_map(|error| error.rendered.as_deref()).collect()
}

/// Returns whether the file changed. An unchanged file keeps its modification time, so Cargo does
/// not rebuild it.
fn write_if_changed(path: &Path, content: &[u8]) -> Result<bool> {
    if fs::read(path).is_ok_and(|existing| existing == content) {
        return Ok(false);
    }
    fs::create_dir_all(path.with_file_name(""))?;
    fs::write(path, content)?;
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prerelease_version_applies_to_every_workspace_crate() {
        let manifest = set_prerelease_version(include_str!("../../../Cargo.toml"), "core").unwrap();
        let workspace = &toml::from_str::<toml::Value>(&manifest).unwrap()["workspace"];
        let version = &workspace["package"]["version"];
        assert!(version.as_str().unwrap().ends_with("-core"));
        for (name, dependency) in workspace["dependencies"].as_table().unwrap() {
            let is_workspace_crate = name.starts_with("remap-fuzz");
            assert_eq!(dependency.get("version") == Some(version), is_workspace_crate, "{name}");
        }
    }
}
