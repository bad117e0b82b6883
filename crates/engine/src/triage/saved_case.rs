//! Saved cases: versioned JSON that a user can read and edit.

use std::{fs::File, io::Read, path::Path};

use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::Value;

use super::{Signature, legacy_record::LegacyRecord};
use crate::{
    case::{AnyCase, Target},
    known_bug::KnownBug,
    registry::{NoSuchTarget, Registry},
    validation::ValidationError,
};

/// A case is written in the oldest format that can hold it, so that the most releases read it.
const FIRST_FORMAT: u32 = 1;
/// The first format with `signatures`.
const SIGNATURES_FORMAT: u32 = 2;
/// The latest format. Its signatures hold ids instead of display text.
const FORMAT: u32 = 3;
/// The compressed and archive types, as `infer` names them. It detects other types by as few as
/// two bytes, with which a raw input may start.
const ARCHIVE_TYPES: [&str; 9] = ["gz", "zip", "bz2", "xz", "zst", "lz4", "7z", "rar", "tar"];
const MAX_FILE_BYTES: u64 = 128 << 20;

/// A case with the metadata of its file.
pub struct SavedCase {
    pub case: Box<dyn AnyCase>,
    /// The record of the bug that it reproduces, if the file contains or names one.
    pub known: Option<KnownBug>,
    /// The signatures of the findings that a run grouped with it.
    pub signatures: Vec<Signature>,
    /// Whether the file is a raw input, from which the case was generated.
    pub is_raw: bool,
}

/// Why a file could not be loaded as a case.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// The file is not the JSON of a saved case.
    #[error(transparent)]
    Malformed(#[from] serde_json::Error),
    /// The case is inconsistent or exceeds a limit.
    #[error(transparent)]
    Invalid(#[from] ValidationError),
    /// The target is not in this build.
    #[error(transparent)]
    Target(#[from] NoSuchTarget),
    #[error("the file is larger than the limit of {} MiB", MAX_FILE_BYTES >> 20)]
    TooLarge,
    /// A later release saved the file.
    #[error("format: this release reads formats {FIRST_FORMAT} to {FORMAT}, not {0}")]
    Format(u32),
    /// The file names a record that is not in the catalogue.
    #[error("known: this release has no known bug {0:?}")]
    UnknownBug(String),
    #[error("this is a .{0} file: unpack it first")]
    Archive(&'static str),
    #[error("this is a report or a reproducer: give the .json file of the finding")]
    NotACase,
    /// The file is a raw input, and neither `--target` nor its path names a target.
    #[error("this is not a saved case; if it is a raw fuzzer input, name its target with --target")]
    NoTarget,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Document<C> {
    format: u32,
    target: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    note: String,
    /// The id of a record in the catalogue, or a whole record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    known: Option<Value>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    signatures: Vec<Signature>,
    case: C,
}

/// The fields of a saved case other than `case`, migrated to the latest format.
pub(super) struct Metadata {
    /// The format of the file.
    format: u32,
    pub target: String,
    pub known_bug: Option<KnownBug>,
    pub signatures: Vec<Signature>,
}

impl Metadata {
    fn parse(registry: &Registry, json: &str) -> Result<Self, LoadError> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let Versioned { format } = serde_json::from_str(json)?;
        if !(FIRST_FORMAT..=FORMAT).contains(&format) {
            return Err(LoadError::Format(format));
        }
        let Document::<IgnoredAny> { target, known, mut signatures, .. } =
            serde_json::from_str(json)?;
        let mut known_bug = None;
        match known {
            None => {}
            Some(Value::String(id)) => {
                known_bug = Some(registry.find_known_bug(&id).ok_or(LoadError::UnknownBug(id))?);
            }
            Some(record) if format < FORMAT && record.get("causes").is_some() => {
                signatures.extend(LegacyRecord::deserialize(record)?.to_signatures());
            }
            Some(record) => known_bug = Some(KnownBug::deserialize(record)?),
        }
        if let (true, Ok(target)) = (format < FORMAT, registry.find_target(&target)) {
            for Signature { cause, tags } in &mut signatures {
                (target.migrate_signature)(cause, tags);
            }
        }
        Ok(Self { format, target, known_bug, signatures })
    }
}

pub(super) fn load_metadata(registry: &Registry, path: &Path) -> Result<Metadata, LoadError> {
    Metadata::parse(registry, &encoding_rs::UTF_8.decode(&read_file(path)?).0)
}

/// Returns whether `path` is neither hidden, nor the report or reproducer of a finding.
pub fn may_be_a_case(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    !name.starts_with('.') && !is_report_or_reproducer(path)
}

fn is_report_or_reproducer(path: &Path) -> bool {
    path.extension().is_some_and(|extension| ["md", "rs", "py"].iter().any(|it| extension == *it))
}

fn read_file(path: &Path) -> Result<Vec<u8>, LoadError> {
    let mut bytes = Vec::new();
    if File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE_BYTES {
        return Err(LoadError::TooLarge);
    }
    match ARCHIVE_TYPES.into_iter().find(|kind| infer::is(&bytes, kind)) {
        Some(kind) => Err(LoadError::Archive(kind)),
        None => Ok(bytes),
    }
}

impl SavedCase {
    /// Returns the text of a file that holds `case` and a `note` for its reader.
    pub fn json(case: &dyn AnyCase, note: &str) -> String {
        Self::json_of_finding(case, note, &[])
    }

    /// Like [`Self::json`], with the `signatures` by which later runs identify the bug.
    pub fn json_of_finding(case: &dyn AnyCase, note: &str, signatures: &[Signature]) -> String {
        let min_format = if signatures.is_empty() { FIRST_FORMAT } else { SIGNATURES_FORMAT };
        let document = Document {
            format: case.format().max(min_format),
            target: case.target().to_owned(),
            note: note.to_owned(),
            known: None,
            signatures: signatures.to_vec(),
            case,
        };
        serde_json::to_string_pretty(&document).expect("cases serialize") + "\n"
    }

    /// Parses the text of a saved case.
    pub fn parse(registry: &Registry, json: &str) -> Result<Self, LoadError> {
        let Metadata { format, target, known_bug, signatures } = Metadata::parse(registry, json)?;
        let target = registry.find_target(&target)?;
        let case = if format < target.format { target.migrate } else { target.parse }(json)?;
        match case.get_validation_error() {
            Some(error) => Err(error.within("case").into()),
            None => Ok(Self { case, known: known_bug, signatures, is_raw: false }),
        }
    }

    /// Loads a saved case or a raw input. A raw input is decoded by `target`, or else by the
    /// target after which the nearest parent directory is named.
    pub fn load(
        registry: &Registry,
        path: &Path,
        target: Option<&'static Target>,
    ) -> Result<Self, LoadError> {
        let bytes = read_file(path)?;
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        // Any bytes are a raw input, so a saved case is detected by content as well as by name.
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        if name.contains(".json") || text.contains("\"format\"") && text.contains("\"target\"") {
            return Self::parse(registry, &text);
        }
        if is_report_or_reproducer(path) {
            return Err(LoadError::NotACase);
        }
        let target = target.map_or_else(|| infer_target_from_path(registry, path), Ok)?;
        let case = (target.generate)(&bytes);
        Ok(Self { case, known: None, signatures: Vec::new(), is_raw: true })
    }
}

fn infer_target_from_path(registry: &Registry, path: &Path) -> Result<&'static Target, LoadError> {
    for directory in std::path::absolute(path)?.ancestors().skip(1).filter_map(Path::file_name) {
        match registry.find_target(&directory.to_string_lossy()) {
            Err(NoSuchTarget::Unknown { .. }) => {}
            result => return Ok(result?),
        }
    }
    Err(LoadError::NoTarget)
}
