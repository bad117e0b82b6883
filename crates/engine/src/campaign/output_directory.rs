//! The directory for findings and reports.

use std::{
    fs::{self, File},
    io::Write,
    path::PathBuf,
};

use anyhow::{Context, Result};
use atomic_write_file::AtomicWriteFile;

use crate::{
    input::digest,
    log_status,
    triage::{FailingCase, SavedCase},
};

/// The approximate size of a finding's files. An empty file would fit even on a full disk.
const PROBE_BYTES: usize = 16 << 10;

/// A directory whose files are written atomically and never overwritten.
#[derive(Clone, Debug)]
pub struct OutputDirectory(pub PathBuf);

impl OutputDirectory {
    /// Checks that files can be written here, without creating the directory.
    pub fn check(&self) -> Result<()> {
        let probe = || {
            let directory = std::path::absolute(&self.0)?;
            let existing =
                directory.ancestors().find(|ancestor| ancestor.symlink_metadata().is_ok());
            tempfile::tempfile_in(existing.unwrap_or(&directory))?.write_all(&[0; PROBE_BYTES])
        };
        probe().with_context(|| format!("cannot write to {}", self.0.display()))
    }

    /// Saves a failing case before shrinking, in case the run is killed. An error is only logged,
    /// since the run can still print its findings.
    pub fn save_unshrunk(&self, failing_case: &FailingCase) {
        let json = SavedCase::json(&*failing_case.case, &failing_case.finding.format_title());
        if let Err(error) = Self(self.0.join("unshrunk")).save_case(failing_case, &json) {
            log_status!("warning: {error:#}");
        }
    }

    /// Saves `json` under a name made of the finding's target and property and a hash.
    pub fn save_case(
        &self,
        FailingCase { finding, .. }: &FailingCase,
        json: &str,
    ) -> Result<PathBuf> {
        let hash = digest(json.as_bytes()) as u32;
        let stem = format!("{}-{}-{hash:08x}", finding.target, finding.cause.property);
        self.write(&stem, "json", json)
    }

    /// Writes `stem.extension` or, if that file has other contents, `stem-2.extension` and so on.
    pub fn write(&self, stem: &str, extension: &str, text: &str) -> Result<PathBuf> {
        fs::create_dir_all(&self.0)
            .with_context(|| format!("cannot write to {}", self.0.display()))?;
        // Another run may write to the same directory.
        let directory = File::open(&self.0)?;
        directory.lock()?;
        let mut path = self.0.join(format!("{stem}.{extension}"));
        for number in 2.. {
            if path.symlink_metadata().is_err() {
                break;
            } else if fs::read(&path).is_ok_and(|contents| contents == text.as_bytes()) {
                return Ok(path);
            }
            path = self.0.join(format!("{stem}-{number}.{extension}"));
        }
        let written = AtomicWriteFile::open(&path).and_then(|mut file| {
            file.write_all(text.as_bytes())?;
            file.commit()
        });
        written.with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }
}
