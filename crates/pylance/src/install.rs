//! Installs pylance with `uv`, which caches one environment per release.

use std::{
    env,
    io::{ErrorKind, Write},
    path::{self, Path},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, bail, ensure};
use semver::{Prerelease, Version};

use crate::Interpreter;

const PACKAGE: &str = "pylance";
/// The package index of Lance's previews, which its README names.
const DEFAULT_PREVIEW_INDEX: &str = "https://pypi.fury.io/lance-format";
/// Replaces [`DEFAULT_PREVIEW_INDEX`] by the URL or path of another index, or by a directory of wheels.
const PREVIEW_INDEX_VARIABLE: &str = "REMAP_FUZZ_PREVIEW_INDEX";
pub const MIN_RELEASE: Version = Version::new(4, 0, 0);

/// Parses `15.0.0`, `15`, `v15.0.0`, `16.0.0-rc.4`, and PEP 440 spellings such as `16.0.0rc4`.
pub fn parse_release(text: &str) -> Option<Version> {
    let text = text.strip_prefix('v').unwrap_or(text);
    let numbers_end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    let (numbers, suffix) = text.split_at(numbers_end);
    let numbers = if suffix.is_empty() { numbers } else { numbers.trim_end_matches('.') };
    let mut version: Version =
        ["", ".0", ".0.0"].iter().find_map(|zeros| format!("{numbers}{zeros}").parse().ok())?;
    if suffix.is_empty() || suffix.starts_with(['-', '+']) {
        return format!("{version}{suffix}").parse().ok();
    }
    let (label, number) = suffix.split_at(suffix.find(|c: char| c.is_ascii_digit())?);
    let label = match label {
        "a" => "alpha",
        "b" => "beta",
        "alpha" | "beta" | "rc" | "dev" => label,
        _ => return None,
    };
    version.pre = Prerelease::new(&format!("{label}.{}", number.parse::<u64>().ok()?)).ok()?;
    Some(version)
}

pub fn install_release(release: &Version) -> Result<Interpreter> {
    install_with_options(release, &[])
}

/// Installs `release` from the preview index.
pub fn install_preview(release: &Version) -> Result<Interpreter> {
    let index = PreviewIndex::from_environment()?;
    // If that index has only other versions of a dependency, the default index supplies it.
    let source_option = if index.is_flat { "--find-links" } else { "--index" };
    let options = [source_option, &index.location, "--index-strategy", "unsafe-first-match"];
    install_with_options(release, &options).with_context(|| index.describe())
}

/// Returns the newest version in the preview index. No other index is consulted, so that a
/// stable release is never tested in place of a missing preview.
pub fn resolve_preview() -> Result<Version> {
    let index = PreviewIndex::from_environment()?;
    let source_options: &[&str] =
        if index.is_flat { &["--no-index", "--find-links"] } else { &["--default-index"] };
    let options = [&["--prerelease=allow", "--refresh"], source_options, &[&index.location]];
    resolve_with_options("", &options.concat()).with_context(|| index.describe())
}

struct PreviewIndex {
    /// A URL or an absolute path.
    location: String,
    /// Whether it is a directory of wheels, instead of one subdirectory per package.
    is_flat: bool,
}

impl PreviewIndex {
    fn from_environment() -> Result<Self> {
        let value = env::var_os(PREVIEW_INDEX_VARIABLE).filter(|value| !value.is_empty());
        let value = value.unwrap_or(DEFAULT_PREVIEW_INDEX.into());
        let location = value.to_string_lossy().into_owned();
        if location.contains("://") {
            return Ok(Self { location, is_flat: false });
        }
        let directory = path::absolute(value)?;
        ensure!(
            directory.is_dir(),
            "{PREVIEW_INDEX_VARIABLE} is {location:?}, which is neither a URL nor a directory"
        );
        let is_flat = !directory.join(PACKAGE).is_dir();
        Ok(Self { location: directory.to_string_lossy().into_owned(), is_flat })
    }

    /// Omits the user and password that a URL may have.
    fn describe(&self) -> String {
        let has_credentials = |(prefix, _): &(&str, &str)| prefix.contains("://");
        let parts = self.location.rsplit_once('@').filter(has_credentials);
        let location = parts.map_or(&*self.location, |(_, remainder)| remainder);
        format!("in the preview index {location} ({PREVIEW_INDEX_VARIABLE} selects another)")
    }
}

fn install_with_options(release: &Version, options: &[&str]) -> Result<Interpreter> {
    ensure!(
        *release >= MIN_RELEASE,
        "Lance {release} is too old: the oldest supported release is {MIN_RELEASE}"
    );
    let requirement = format!("{PACKAGE}=={release}");
    let interpreter = create_environment(&[options, &["--from", &requirement]].concat())?;
    Ok(Interpreter { release: Some(release.clone()), ..interpreter })
}

/// Installs the wheel file at the absolute `path`.
pub fn install_wheel_file(path: &Path) -> Result<Interpreter> {
    create_environment(&["--from", &path.to_string_lossy(), "--refresh-package", PACKAGE])
}

pub fn resolve_latest() -> Result<Version> {
    resolve_range(&format!(">={MIN_RELEASE}"), "highest")
}

/// Returns the first published release at or after `version`, or else the latest.
pub fn resolve_nearest(version: &Version) -> Result<Version> {
    resolve_range(&format!(">={version}"), "lowest").or_else(|_| resolve_latest())
}

/// Returns the published releases from `first` to `last`, oldest first.
pub fn list_releases(first: &Version, last: Option<&Version>) -> Result<Vec<Version>> {
    let upper_bound = last.map(|last| format!(",<={last}")).unwrap_or_default();
    let oldest = resolve_range(&format!(">={first}{upper_bound}"), "lowest")?;
    // uv cannot list versions, but it resolves each range to its newest release.
    let mut releases = vec![resolve_range(&format!(">={first}{upper_bound}"), "highest")?];
    while let Some(newer) = releases.last().filter(|&newer| *newer > oldest) {
        releases.push(resolve_range(&format!(">={first},<{newer}"), "highest")?);
    }
    releases.reverse();
    Ok(releases)
}

fn resolve_range(range: &str, resolution: &str) -> Result<Version> {
    resolve_with_options(range, &["--resolution", resolution])
}

fn resolve_with_options(range: &str, options: &[&str]) -> Result<Version> {
    // In the working directory, a project's constraints or overrides would change the result.
    let command = ["--directory", "/", "pip", "compile", "-"];
    let arguments =
        [&command[..], options, &["--no-deps", "--no-header", "--no-annotate"]].concat();
    let requirement = run_uv(&arguments, &format!("{PACKAGE}{range}"))?;
    let version = requirement.rsplit("==").next().and_then(parse_release);
    version.with_context(|| format!("`uv` resolved {PACKAGE}{range} to {requirement:?}"))
}

fn create_environment(source: &[&str]) -> Result<Interpreter> {
    let print_path = ["python", "-I", "-c", "import sys; print(sys.executable)"];
    let path = run_uv(&[&["tool", "run", "--isolated"], source, &print_path].concat(), "")?;
    Ok(Interpreter { path: path.into(), is_isolated: true, release: None })
}

fn run_uv(arguments: &[&str], input: &str) -> Result<String> {
    let mut command = Command::new("uv");
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = match command.spawn() {
        Err(error) if error.kind() == ErrorKind::NotFound => bail!(
            "`uv` fetches Lance's releases, and it is not installed. \
             Run `scripts/setup uv` in a checkout, or `pip install uv`"
        ),
        result => result.context("cannot run `uv`")?,
    };
    child.stdin.take().expect("stdin is piped").write_all(input.as_bytes())?;
    let output = child.wait_with_output()?;
    ensure!(
        output.status.success(),
        "`uv` failed: {}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_semver_and_pep_440_spellings() {
        for (text, expected) in [
            ("15", "15.0.0"),
            ("v14.0.2", "14.0.2"),
            ("16.0.0rc4", "16.0.0-rc.4"),
            ("17.0b9", "17.0.0-beta.9"),
            ("17.0.0-beta.9", "17.0.0-beta.9"),
            ("16.0.0.dev0", "16.0.0-dev.0"),
        ] {
            assert_eq!(parse_release(text), Some(expected.parse().unwrap()), "{text}");
        }
        for text in ["", "python3", "15.", "15..16", "15.0.0x1", "15.whl", "3.11/bin/python"] {
            assert_eq!(parse_release(text), None, "{text}");
        }
    }
}
