//! The mutants: those that cargo-mutants generates, and those in the directory `subtle`.

use std::{collections::BTreeMap, fs, ops::Range, path::Path, process::Command};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::{
    layer::{Layer, SOURCE_FILES, SourceFile},
    process::capture_stdout,
};

pub const MECHANICAL_SET: &str = "mechanical";
/// The name and TOML text of each set of subtle mutants. `--only` matches the names.
const SUBTLE_SETS: [(&str, &str); 3] = [
    ("first batch", include_str!("../subtle/first.toml")),
    ("second batch", include_str!("../subtle/second.toml")),
    ("third batch", include_str!("../subtle/third.toml")),
];

/// One edit of one source file.
pub struct Mutant {
    pub name: String,
    pub set: &'static str,
    pub file: &'static SourceFile,
    pub byte_range: Range<usize>,
    pub replacement: String,
    /// Whether it returns correct results, but slowly.
    pub performance_only: bool,
}

/// An entry of a TOML file in `subtle`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SubtleMutant {
    /// A suffix of the file's path.
    file: String,
    /// Unique text that precedes `find`, if `find` alone is ambiguous.
    after: Option<String>,
    find: String,
    /// The replacement of `find`, in which `$0` expands to `find`.
    replace: String,
    #[serde(default)]
    performance_only: bool,
}

/// An entry of `cargo mutants --list --json`.
#[derive(Deserialize)]
struct ListedMutant {
    name: String,
    replacement: String,
    span: SourceSpan,
}

#[derive(Deserialize)]
struct SourceSpan {
    start: SourcePosition,
    end: SourcePosition,
}

/// Both coordinates start at 1, and `column` counts characters.
#[derive(Deserialize)]
struct SourcePosition {
    line: usize,
    column: usize,
}

impl SourcePosition {
    fn to_byte_offset(&self, source: &str) -> usize {
        let preceding_lines = source.split_inclusive('\n').take(self.line - 1);
        let line_start: usize = preceding_lines.map(str::len).sum();
        let preceding_chars = source[line_start..].chars().take(self.column - 1);
        line_start + preceding_chars.map(char::len_utf8).sum::<usize>()
    }
}

impl SubtleMutant {
    /// Returns the byte range of `find` in the non-test part of `source`.
    fn find_range(&self, source: &str) -> Result<Range<usize>> {
        let code = source.split("\nmod tests {").next().unwrap_or(source);
        let anchor = self.after.as_ref().unwrap_or(&self.find);
        let count = code.matches(anchor).count();
        ensure!(count == 1, "{anchor:?} occurs {count} times, expected once");
        let anchor_start = code.find(anchor).unwrap_or_default();
        let distance =
            code[anchor_start..].find(&self.find).context("`find` does not follow `after`")?;
        let start = anchor_start + distance;
        Ok(start..start + self.find.len())
    }
}

/// Lists the mutants of `file`, whose crate is in `package_directory`.
pub fn list_mutants(file: &'static SourceFile, package_directory: &Path) -> Result<Vec<Mutant>> {
    let source = fs::read_to_string(package_directory.join(file.path))?;
    let mut mutants = Vec::new();
    if file.layer != Layer::Dataset {
        mutants.extend(list_mechanical_mutants(file, package_directory, &source)?);
    }
    mutants.extend(list_subtle_mutants(file, &source)?);
    Ok(mutants)
}

fn list_subtle_mutants(file: &'static SourceFile, source: &str) -> Result<Vec<Mutant>> {
    let mut mutants = Vec::new();
    for (set, text) in SUBTLE_SETS {
        for (name, subtle) in toml::from_str::<BTreeMap<String, SubtleMutant>>(text)? {
            let mutated_file = SOURCE_FILES
                .iter()
                .find(|candidate| candidate.get_qualified_path().ends_with(&subtle.file))
                .with_context(|| format!("mutant {name}: unknown file {}", subtle.file))?;
            if mutated_file != file {
                continue;
            }
            mutants.push(Mutant {
                byte_range: subtle.find_range(source).with_context(|| format!("mutant {name}"))?,
                replacement: subtle.replace.replace("$0", &subtle.find),
                performance_only: subtle.performance_only,
                name,
                set,
                file,
            });
        }
    }
    Ok(mutants)
}

fn list_mechanical_mutants(
    file: &'static SourceFile,
    package_directory: &Path,
    source: &str,
) -> Result<Vec<Mutant>> {
    let mut command = Command::new("cargo");
    command.args(["mutants", "--list", "--json", "--file", file.path]);
    command.current_dir(package_directory);
    let listed: Vec<ListedMutant> = serde_json::from_str(&capture_stdout(&mut command)?)?;
    // Each name starts with the file's path, of which only the file name is kept.
    let directory_length = file.path.rfind('/').map_or(0, |slash| slash + 1);
    let to_mutant = |ListedMutant { name, replacement, span }| Mutant {
        name: name[directory_length..].to_owned(),
        set: MECHANICAL_SET,
        file,
        byte_range: span.start.to_byte_offset(source)..span.end.to_byte_offset(source),
        replacement,
        performance_only: false,
    };
    Ok(listed.into_iter().map(to_mutant).collect())
}

/// Returns the recorded reason why no caller can observe the mutant called `name`.
pub fn find_equivalence_reason(name: &str) -> Result<Option<String>> {
    let names_by_reason: BTreeMap<String, Vec<String>> =
        toml::from_str(include_str!("../equivalent.toml"))?;
    for (reason, names) in names_by_reason {
        if names.iter().any(|listed| listed == name) {
            return Ok(Some(reason));
        }
    }
    Ok(None)
}
