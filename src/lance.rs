//! Resolves the value of `--lance` to an installed Lance.

use std::{
    collections::BTreeSet,
    fmt,
    path::{self, Path},
};

use anyhow::{Context, Result, ensure};
use api_fuzz::coverage::SURVEYED_RELEASE;
use engine::scratch::ScratchDirectory;
use itertools::Itertools;
use pylance::{
    Interpreter, Wheel,
    capabilities::Installation,
    inspector::WheelInspector,
    install::{self, parse_release},
};
use semver::Version;
use serde::{Deserialize, Serialize};
use table::backend::{Capabilities, ResourceLimits, inspect::Inspector};

use crate::{FROZEN_LANCE, FROZEN_LANCE_VERSION};

const LINKED: &str = "linked";
const LATEST: &str = "latest";
const PREVIEW: &str = "preview";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LanceBuild {
    /// The value of `--lance` that selects it.
    pub argument: String,
    /// The version that it reports.
    pub version: String,
    /// Whether it is the published release of that version, as opposed to a custom build.
    pub is_published: bool,
    /// The interpreter that imports it. The linked crates have none.
    pub python: Option<Interpreter>,
    pub capabilities: Capabilities,
    /// What it lacks although the wheel of its release, or of the newest earlier one, has it.
    pub missing_capabilities: Capabilities,
}

impl LanceBuild {
    /// Returns the linked crates, if this build includes the `lance` crate.
    pub fn from_linked_crates() -> Option<Self> {
        let capabilities: Option<Capabilities> = cfg_select! {
            feature = "dataset" => Some(linked::get_capabilities()),
            _ => None,
        };
        capabilities.map(|capabilities| Self {
            argument: LINKED.to_owned(),
            version: FROZEN_LANCE_VERSION.to_owned(),
            is_published: FROZEN_LANCE == FROZEN_LANCE_VERSION,
            python: None,
            capabilities,
            missing_capabilities: Capabilities::new(),
        })
    }

    /// Resolves a release, `latest`, `preview`, a wheel file, a Python interpreter or `linked`,
    /// and installs it if necessary.
    pub fn find(argument: &str) -> Result<Self> {
        let lance = if argument == LINKED {
            Self::from_linked_crates().context(
                "this build does not link the `lance` crate: \
                 install `protoc` and build with `--features dataset`",
            )
        } else if argument == LATEST {
            install::resolve_latest().and_then(|release| Self::from_release(&release))
        } else if argument == PREVIEW {
            install::resolve_preview().and_then(|release| Self::from_preview(&release))
        } else if let Some(release) = parse_release(argument)
            && !Path::new(argument).is_file()
        {
            if release.pre.is_empty() {
                Self::from_release(&release)
            } else {
                Self::from_preview(&release)
            }
        } else {
            Self::from_custom_build(argument)
        };
        lance.with_context(|| format!("--lance {argument}"))
    }

    /// Expands a comma-separated `list`, whose items may be ranges `FIRST..LAST`.
    pub fn expand_arguments(list: &str) -> Result<Vec<String>> {
        if Path::new(list).exists() {
            return Ok(vec![list.to_owned()]);
        }
        let mut arguments = Vec::new();
        for item in list.split(',').map(str::trim) {
            if let Some((first, last)) = item.split_once("..")
                && let Some(first) = parse_release(first)
            {
                let releases =
                    expand_range(&first, last).with_context(|| format!("--lance {item}"))?;
                arguments.extend(releases.iter().map(Version::to_string));
            } else {
                arguments.push(item.to_owned());
            }
        }
        Ok(arguments.into_iter().unique().collect())
    }

    pub fn from_release(release: &Version) -> Result<Self> {
        Self::from_published(release, install::install_release(release)?)
    }

    fn from_preview(release: &Version) -> Result<Self> {
        Self::from_published(release, install::install_preview(release)?)
    }

    fn from_published(release: &Version, interpreter: Interpreter) -> Result<Self> {
        Ok(Self { is_published: true, ..Self::from_interpreter(release.to_string(), interpreter)? })
    }

    fn from_custom_build(argument: &str) -> Result<Self> {
        let path = Path::new(argument);
        // The interpreter of a virtual environment is a symbolic link that must not be resolved.
        let absolute_path = path::absolute(path)?;
        let interpreter = if path.extension().is_some_and(|extension| extension == "whl") {
            ensure!(path.is_file(), "there is no such file");
            install::install_wheel_file(&absolute_path)?
        } else if path.is_file() {
            Interpreter::from_path(absolute_path)
        } else {
            ensure!(
                argument.starts_with("python") && !argument.contains('/'),
                "this is not a release such as 15.0.0, `latest`, `preview`, `linked`, a wheel file or a Python interpreter"
            );
            Interpreter::from_path(path.to_owned())
        };
        Self::from_interpreter(argument.to_owned(), interpreter)
    }

    fn from_interpreter(argument: String, interpreter: Interpreter) -> Result<Self> {
        let scratch = ScratchDirectory::create()?;
        let installation = Installation::probe(&interpreter, scratch.path())?;
        Ok(Self {
            argument,
            missing_capabilities: installation.get_missing_capabilities(),
            version: installation.version,
            is_published: false,
            python: Some(Interpreter { release: Some(installation.release), ..interpreter }),
            capabilities: installation.capabilities,
        })
    }

    /// Lists the table methods and parameters of this wheel that no case calls because they are new.
    pub fn list_new_api(&self) -> Result<BTreeSet<String>> {
        let is_surveyed =
            |python: &&Interpreter| self.is_published && python.release <= Some(SURVEYED_RELEASE);
        let Some(python) = self.python.as_ref().filter(|python| !is_surveyed(python)) else {
            return Ok(BTreeSet::new());
        };
        let scratch = ScratchDirectory::create()?;
        let mut wheel = Wheel::new(python, self.capabilities.clone(), scratch.path(), 0)?;
        Ok(api_fuzz::coverage::list_new_api(&mut wheel)?)
    }

    /// Starts a reader for the audit. `limits` apply to a wheel; the linked crates have none.
    pub fn start_inspector(&self, limits: ResourceLimits) -> Result<Box<dyn Inspector>> {
        match &self.python {
            Some(interpreter) => Ok(Box::new(WheelInspector::start(interpreter, limits)?)),
            #[cfg(feature = "dataset")]
            None => Ok(Box::new(linked::inspector::LinkedInspector::default())),
            #[cfg(not(feature = "dataset"))]
            None => unreachable!("this build does not link the `lance` crate"),
        }
    }
}

/// Returns the published releases from `first` to `last`, which may be empty or `latest`.
fn expand_range(first: &Version, last: &str) -> Result<Vec<Version>> {
    if last == LATEST || last.is_empty() {
        return install::list_releases(first, None);
    }
    let last = parse_release(last).with_context(|| format!("{last:?} is not a release"))?;
    ensure!(*first <= last, "the older release comes first");
    install::list_releases(first, Some(&last))
}

impl fmt::Display for LanceBuild {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.python {
            None => f.write_str(FROZEN_LANCE),
            Some(_) if self.is_published => write!(f, "{} (wheel)", self.version),
            Some(_) => write!(f, "{} (not the released wheel)", self.version),
        }
    }
}

/// Returns a backend on the linked crates, if this build has them.
pub fn open_linked_backend() -> Option<table_fuzz::SharedBackend> {
    cfg_select! {
        feature = "dataset" => Some(std::rc::Rc::new(std::cell::RefCell::new(linked::Linked::new()))),
        _ => None,
    }
}
