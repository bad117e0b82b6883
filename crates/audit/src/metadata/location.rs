//! Resolves the argument of `audit` to table URIs.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use url::Url;
use walkdir::{DirEntry, WalkDir};

const MANIFEST_DIRECTORY: &str = "_versions";
/// The subdirectories of a table that hold its data files and its branches.
const TABLE_SUBDIRECTORIES: [&str; 2] = ["data", "tree"];

pub enum AuditTarget {
    Table(String),
    /// The tables at any depth below a local directory, in path order.
    Directory(Vec<String>),
}

impl AuditTarget {
    pub fn resolve(argument: &str) -> Result<Self> {
        let Some(path) = get_local_path(argument) else { return Ok(Self::Table(argument.into())) };
        match get_table_uri(&path) {
            Ok(uri) => Ok(Self::Table(uri)),
            Err(error) if !path.is_dir() => Err(error),
            Err(error) => {
                let uris = list_tables(&path.canonicalize()?)?;
                if uris.is_empty() { Err(error) } else { Ok(Self::Directory(uris)) }
            }
        }
    }
}

/// Returns the path of `uri`, unless it is remote.
pub fn get_local_path(uri: &str) -> Option<PathBuf> {
    match Url::parse(uri) {
        _ if Path::new(uri).exists() => Some(uri.into()),
        Ok(url) if url.scheme() == "file" => url.to_file_path().ok(),
        Ok(_) if uri.contains("://") => None,
        _ => Some(uri.into()),
    }
}

/// Returns the URI of the table in a local `directory`.
pub fn get_table_uri(directory: &Path) -> Result<String> {
    let directory = directory.canonicalize().context("cannot find the table")?;
    ensure!(
        has_manifests(&directory),
        "this is not a Lance table: it has no directory `{MANIFEST_DIRECTORY}`"
    );
    Ok(directory.to_str().context("Lance requires a UTF-8 path")?.to_owned())
}

fn has_manifests(directory: &Path) -> bool {
    directory.join(MANIFEST_DIRECTORY).is_dir()
}

/// A `NAME.lance` directory without manifests counts too, so that it is reported as unreadable.
fn is_table(directory: &Path) -> bool {
    has_manifests(directory) || directory.extension().is_some_and(|it| it == "lance")
}

/// Returns whether `entry` is one of the directories that make up its parent table.
fn is_part_of_table(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    let is_reserved = name.starts_with('_') || TABLE_SUBDIRECTORIES.contains(&&*name);
    is_reserved && entry.path().parent().is_some_and(has_manifests)
}

fn list_tables(root: &Path) -> Result<Vec<String>> {
    let walk = WalkDir::new(root).min_depth(1).follow_links(true).sort_by_file_name();
    let mut uris = Vec::new();
    for entry in walk.into_iter().filter_entry(|entry| !is_part_of_table(entry)) {
        match entry {
            Ok(entry) if entry.file_type().is_dir() && is_table(entry.path()) => {
                uris.push(entry.path().display().to_string());
            }
            Ok(_) => {}
            // A link to an ancestor, or a dangling link, hides no table.
            Err(error) if error.loop_ancestor().is_some() => {}
            Err(error) if error.path().is_some_and(|it| it.is_symlink() && !it.exists()) => {}
            Err(error) => return Err(error).context("cannot list every table"),
        }
    }
    Ok(uris)
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::symlink};

    use super::*;

    #[test]
    fn lists_tables_at_any_depth_but_not_their_branches() {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path();
        let expected = ["a.lance", "a.lance/inner.lance", "team/plain", "team/x/nested.lance"];
        for table in expected.into_iter().chain(["a.lance/tree/branch"]) {
            fs::create_dir_all(root.join(table).join(MANIFEST_DIRECTORY)).unwrap();
        }
        symlink(root, root.join("team/cycle")).unwrap();
        symlink(root.join("missing"), root.join("dangling")).unwrap();
        let expected = expected.map(|table| root.join(table).display().to_string());
        assert_eq!(list_tables(root).unwrap(), expected);
    }
}
