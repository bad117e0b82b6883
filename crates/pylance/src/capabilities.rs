//! The optional calls that a pylance has, and those that it should have.

use std::path::Path;

use anyhow::{Context, Result};
use semver::Version;
use strum::VariantArray;
use table::backend::{Capabilities, Capability};

use crate::{
    Interpreter,
    child::{ChildProcess, Workload},
    install::parse_release,
};

const PROBES: &str = include_str!("capabilities.py");

/// The pylance that an interpreter imports.
pub struct Installation {
    /// Its `__version__`.
    pub version: String,
    pub release: Version,
    pub capabilities: Capabilities,
}

impl Installation {
    /// Starts `interpreter`, and tries each optional call on tables in `scratch_directory`.
    pub fn probe(interpreter: &Interpreter, scratch_directory: &Path) -> Result<Self> {
        let core_index = std::process::id() as usize;
        let workload = Workload::Fuzzing { scratch_directory, core_index };
        let mut child = ChildProcess::start(interpreter, workload)?;
        let version = child.import_lance()?;
        let release = parse_release(&version)
            .with_context(|| format!("pylance reports the invalid version {version:?}"))?;
        let capabilities = child
            .evaluate(&format!("{PROBES}\nreply = probe_capabilities()"))
            .with_context(|| format!("cannot probe the calls of pylance {version}"))?;
        Ok(Self { version, release, capabilities })
    }

    /// Returns the capabilities that this build lacks, although the published wheel of its
    /// release, or of the newest earlier one, has them.
    pub fn get_missing_capabilities(&self) -> Capabilities {
        &get_expected_capabilities(&self.release) - &self.capabilities
    }
}

pub fn get_expected_capabilities(release: &Version) -> Capabilities {
    let is_expected = |capability: &&Capability| {
        get_first_release(**capability).is_some_and(|first| first <= *release)
    };
    Capability::VARIANTS.iter().filter(is_expected).copied().collect()
}

/// Returns the oldest supported wheel on which the probe succeeds. No later wheel has lost one.
fn get_first_release(capability: Capability) -> Option<Version> {
    use Capability::*;
    let major = match capability {
        Geometry => 4,
        InMemory => 7,
        DeferredCommit | Fm | StagedSegments => 8,
        CompactRemap | ReadReuseIndex | Overlays => 9,
        SourceLimit | WriteMode => 11,
        UpdatedOffsets => 12,
        Repack | SegmentLimits | TaggedReuseIndex => 15,
        ReuseIndexCleanup => 16,
        RemapIndex | CompactRemapByDefault => return None,
    };
    Some(Version::new(major, 0, 0))
}
