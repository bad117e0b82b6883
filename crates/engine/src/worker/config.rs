//! The settings under which a worker runs cases.

use serde::{Deserialize, Serialize};

use crate::{
    case::{AnyCase, Target},
    environment::{BackendConfig, CaseLimits},
    known_bug::KnownBug,
    registry::Registry,
};

/// The settings under which a worker runs cases. Each request carries them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkerConfig {
    pub limits: CaseLimits,
    /// Whether the bugs of the catalogue are suppressed.
    pub suppresses_known_bugs: bool,
    /// The findings that the user has accepted, which are always suppressed.
    pub accepted_bugs: Vec<KnownBug>,
    /// The subjects that are not called.
    pub disabled_subjects: Vec<String>,
    pub backend: Option<BackendConfig>,
}

impl WorkerConfig {
    /// Returns this configuration on `backend`, with no bug suppressed.
    pub fn for_comparison_on(&self, backend: BackendConfig) -> Self {
        Self {
            suppresses_known_bugs: false,
            accepted_bugs: Vec::new(),
            backend: Some(backend),
            ..self.clone()
        }
    }

    /// Returns the case that the built-in engine generates from `input`.
    pub fn generate_case(
        &self,
        registry: &Registry,
        target: &Target,
        input: &[u8],
    ) -> Box<dyn AnyCase> {
        let mut case = (target.generate)(input);
        if let Some(backend) = self.backend.as_ref().filter(|_| target.needs_backend) {
            let known_bugs = self.list_suppressed_bugs(registry, &[]);
            case.adapt(&*(registry.get_capabilities)(backend), &known_bugs);
        }
        case
    }

    /// Converts a generated `case` to the one that a coverage-guided engine runs for its input.
    pub fn adapt_case(&self, registry: &Registry, mut case: Box<dyn AnyCase>) -> Box<dyn AnyCase> {
        if let Some(backend) = &self.backend {
            case.adapt(&*(registry.get_capabilities)(backend), &[]);
        }
        case
    }

    pub fn has_child_backend(&self) -> bool {
        self.backend.as_ref().is_some_and(|backend| backend.is_child_process)
    }

    pub fn is_subject_enabled(&self, subject: &str) -> bool {
        !self.disabled_subjects.iter().any(|name| name == subject)
    }
}
