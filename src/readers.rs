//! Finds and starts the Lance that reads each audited table.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Context, Result};
use audit::{
    get_local_path,
    host::{Reader, ReaderProvider},
};
use pylance::{
    install,
    scan::{ClassNames, render_scan},
};
use semver::Version;
use table::{
    Scan,
    backend::{
        ResourceLimits,
        inspect::{Inspector, Revision},
        manifest::Manifest,
    },
};

use crate::{LANCE_VERSION, lance::LanceBuild};

/// Ends a call that hangs. The timer restarts with each batch of a result, and memory grows with
/// the table, so it has no limit.
const READER_LIMITS: ResourceLimits =
    ResourceLimits { cpu_seconds: 1800.0, ..ResourceLimits::UNLIMITED };

impl Reader for LanceBuild {
    fn get_version(&self) -> &str {
        &self.version
    }

    fn is_linked(&self) -> bool {
        self.python.is_none()
    }

    fn start_inspector(&self) -> Result<Box<dyn Inspector>> {
        LanceBuild::start_inspector(self, READER_LIMITS)
    }

    fn render_scanner_arguments(&self, scan: &Scan) -> String {
        render_scan("dataset", scan, ClassNames::Qualified).1.to_string()
    }
}

pub struct ReaderCache {
    /// The reader of every table. Without one, the release that last wrote a table reads it.
    fixed_reader: Option<Arc<LanceBuild>>,
    readers_by_writer: BTreeMap<Version, Arc<LanceBuild>>,
}

impl ReaderCache {
    /// `argument` is the value of `--lance`. The default is the linked crates, if this build has them.
    pub fn new(argument: Option<&str>) -> Result<Self> {
        let lance =
            argument.map(LanceBuild::find).transpose()?.or_else(LanceBuild::from_linked_crates);
        Ok(Self { fixed_reader: lance.map(Arc::new), readers_by_writer: BTreeMap::new() })
    }
}

impl ReaderProvider for ReaderCache {
    fn find_reader(&mut self, uri: &str) -> Result<Arc<dyn Reader>> {
        if let Some(reader) = &self.fixed_reader {
            return Ok(reader.clone());
        }
        let writer = find_writer_release(uri)?;
        if !self.readers_by_writer.contains_key(&writer) {
            self.readers_by_writer.insert(writer.clone(), Arc::new(install_nearest(&writer)?));
        }
        Ok(self.readers_by_writer[&writer].clone())
    }
}

/// Returns the release that last wrote the table at `uri`.
fn find_writer_release(uri: &str) -> Result<Version> {
    let manifest = match get_local_path(uri) {
        Some(directory) => Manifest::read_latest(&directory),
        // Only Lance can read a remote manifest, and the latest release reads the most tables.
        None => {
            let mut inspector = LanceBuild::find("latest")?.start_inspector(READER_LIMITS)?;
            let result = inspector.open(uri, &Revision::default(), 0);
            result.and_then(|()| inspector.get_overview()).ok().map(|table| table.manifest)
        }
    };
    // If the manifest is unreadable, any release can report the cause.
    Ok(manifest.and_then(|it| it.get_writer_release()).unwrap_or(LANCE_VERSION.parse()?))
}

/// Installs the release `writer`, or else the nearest supported and published one.
fn install_nearest(writer: &Version) -> Result<LanceBuild> {
    let release = writer.clone().max(install::MIN_RELEASE);
    LanceBuild::from_release(&release)
        .or_else(|_| LanceBuild::from_release(&install::resolve_nearest(&release)?))
        .with_context(|| format!("cannot install Lance {release}; choose another with --lance"))
}
