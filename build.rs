//! Compiles in the known bugs and the version of the linked Lance.

use std::{env, error::Error, fs, path::Path};

use toml::de::DeTable;

const KNOWN_RECORDS: &str = "known-bugs";
const KNOWN_CASES: &str = "corpus/cases/known";

fn main() -> Result<(), Box<dyn Error>> {
    let root = env::var("CARGO_MANIFEST_DIR")?;
    println!("cargo::rerun-if-changed=Cargo.lock");

    embed_files(&Path::new(&root).join(KNOWN_RECORDS), "toml", "known_records.rs")?;
    embed_files(&Path::new(&root).join(KNOWN_CASES), "json", "known_cases.rs")?;

    export_lance_versions(&read_locked_packages(&Path::new(&root).join("Cargo.lock"))?)
}

/// An entry of Cargo.lock.
struct LockedPackage {
    name: String,
    version: String,
    /// Absent for a path.
    source: Option<String>,
    /// Whether it comes from a registry, and not from a path or a git repository.
    is_released: bool,
    /// Each is `NAME`, `NAME VERSION` or `NAME VERSION (SOURCE)`: the shortest that is unambiguous.
    dependencies: Vec<String>,
}

impl LockedPackage {
    fn find_dependency<'a>(&self, packages: &'a [Self], name: &str) -> Result<&'a Self, String> {
        let create_error = || format!("in Cargo.lock, {} does not depend on {name}", self.name);
        let entry = self.dependencies.iter().find(|entry| entry.split(' ').next() == Some(name));
        let mut fields = entry.ok_or_else(create_error)?.splitn(3, ' ').skip(1);
        let version = fields.next();
        let source = fields.next().map(|source| source.trim_matches(['(', ')']));
        let candidates = packages.iter().filter(|package| {
            package.name == name && version.is_none_or(|version| package.version == version)
        });
        // Among packages of one version, an entry without a source names the one from a path.
        let has_source = |package: &&Self| {
            package.source.as_deref().and_then(|source| source.split('#').next()) == source
        };
        candidates.max_by_key(has_source).ok_or_else(create_error)
    }
}

/// Parses without serde, whose features in build dependencies would affect Lance's build scripts.
fn read_locked_packages(path: &Path) -> Result<Vec<LockedPackage>, Box<dyn Error>> {
    let text = fs::read_to_string(path)?;
    let lock = DeTable::parse(&text).map_err(|error| format!("Cargo.lock: {error}"))?;
    let entries = lock.get_ref().get("package").and_then(|value| value.get_ref().as_array());
    let mut packages = Vec::new();
    for entry in entries.ok_or("Cargo.lock has no packages")? {
        let get_field = |key: &str| entry.get_ref().get(key)?.get_ref().as_str();
        let dependencies =
            entry.get_ref().get("dependencies").and_then(|value| value.get_ref().as_array());
        let dependencies =
            dependencies.into_iter().flatten().filter_map(|value| value.get_ref().as_str());
        packages.push(LockedPackage {
            dependencies: dependencies.map(str::to_owned).collect(),
            source: get_field("source").map(str::to_owned),
            name: get_field("name").ok_or("a package in Cargo.lock has no name")?.to_owned(),
            version: get_field("version")
                .ok_or("a package in Cargo.lock has no version")?
                .to_owned(),
            is_released: get_field("source").is_some_and(|source| !source.starts_with("git+")),
        });
    }
    Ok(packages)
}

/// Sets `LANCE_VERSION` and `LANCE_ORIGIN` for the crates that the in-process targets test, and
/// `FROZEN_LANCE_VERSION` and `FROZEN_LANCE_ORIGIN` for those of the frozen backend.
fn export_lance_versions(packages: &[LockedPackage]) -> Result<(), Box<dyn Error>> {
    let find_package = |name: &str| {
        let package = packages.iter().find(|package| package.name == name);
        package.ok_or(format!("Cargo.lock has no {name}"))
    };
    let targets = find_package("remap-fuzz-remap-targets")?;
    let core = targets.find_dependency(packages, "lance-core")?;
    let table = targets.find_dependency(packages, "lance-table")?;
    let runtime = targets.find_dependency(packages, "lance-table-runtime")?;
    for (package, feature) in [(table, "TABLE"), (runtime, "RUNTIME")] {
        let has_same_core = std::ptr::eq(core, package.find_dependency(packages, "lance-core")?);
        if !has_same_core && env::var_os(format!("CARGO_FEATURE_{feature}")).is_some() {
            println!(
                "cargo::error=this build needs the {} of lance-core {}. \
                 Run `scripts/use-lance` with a Lance that has it, or with `--reset`.",
                package.name, core.version
            );
        }
    }
    export_version("LANCE", &core.version, core.is_released && table.is_released);

    let frozen = find_package("lance")?;
    let frozen_table = frozen.find_dependency(packages, "lance-table")?;
    let frozen_core = frozen.find_dependency(packages, "lance-core")?;
    let is_released = frozen.is_released && frozen_table.is_released && frozen_core.is_released;
    export_version("FROZEN_LANCE", &frozen.version, is_released);
    Ok(())
}

fn export_version(prefix: &str, version: &str, is_released: bool) {
    let origin = if is_released { "" } else { " (not the released crate)" };
    println!("cargo::rustc-env={prefix}_VERSION={version}");
    println!("cargo::rustc-env={prefix}_ORIGIN={origin}");
}

/// Writes `output_name`, a slice of `EmbeddedFile`s with each file in `directory` that has `extension`.
fn embed_files(directory: &Path, extension: &str, output_name: &str) -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={}", directory.display());
    let mut entries = Vec::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let (name, path) = (entry.file_name(), entry.path());
        if path.extension().is_some_and(|actual| actual == extension) {
            entries
                .push(format!("EmbeddedFile {{ name: {name:?}, text: include_str!({path:?}) }},"));
        }
    }
    entries.sort();
    let output_path = Path::new(&env::var("OUT_DIR")?).join(output_name);
    Ok(fs::write(output_path, format!("&[{}]", entries.concat()))?)
}
