//! Supplies the engine's workers with the remap subjects and a table backend.

use std::{any::Any, cell::RefCell, rc::Rc};

use anyhow::{Context, Result, ensure};
use engine::{
    environment::{BackendConfig, CaseLimits, Environment},
    scratch::ScratchDirectory,
};
use pylance::{ResourceLimits, Wheel};
use remap_targets::subject::Subjects;
use serde::Deserialize;
use table_fuzz::SharedBackend;

use crate::lance::{LanceBuild, open_linked_backend};

/// Python with Lance uses a quarter of this before its first case.
const MIN_WHEEL_MEMORY_MIB: u64 = 1024;

fn read_lance(backend: &BackendConfig) -> LanceBuild {
    LanceBuild::deserialize(&backend.settings).expect("`configure_backend` wrote the settings")
}

/// Returns the configuration of a backend on `lance`, with no known bug suppressed. A wheel
/// stores its tables in `scratch`, which is created if it is `None`.
pub fn configure_backend(
    lance: &LanceBuild,
    limits: CaseLimits,
    scratch: &mut Option<ScratchDirectory>,
) -> Result<BackendConfig> {
    let is_wheel = lance.python.is_some();
    ensure!(
        !is_wheel || limits.memory_mib >= MIN_WHEEL_MEMORY_MIB,
        "Python counts toward --memory, which must be at least {MIN_WHEEL_MEMORY_MIB} for a wheel"
    );
    if is_wheel && scratch.is_none() {
        *scratch = Some(ScratchDirectory::create()?);
    }
    Ok(BackendConfig {
        argument: lance.argument.clone(),
        label: lance.to_string(),
        version: lance.version.clone(),
        // A contributor who patches the linked crates must see everything that the patch changes.
        is_release: lance.is_published || !is_wheel,
        is_child_process: is_wheel,
        known_bug_indexes: Vec::new(),
        scratch_directory: scratch
            .as_ref()
            .filter(|_| is_wheel)
            .map(|scratch| scratch.path().into()),
        settings: serde_json::to_value(lance)?,
    })
}

/// Returns the capabilities of `backend`, to which the table generator adapts its cases.
pub fn get_capabilities(backend: &BackendConfig) -> Box<dyn Any> {
    Box::new(read_lance(backend).capabilities)
}

/// The code under test in one worker.
pub struct LanceEnvironment {
    subjects: Rc<Subjects>,
    /// Keeps the Python process alive between requests.
    wheel: Option<Rc<RefCell<Wheel>>>,
}

impl LanceEnvironment {
    pub fn new(subjects: Subjects) -> Self {
        Self { subjects: Rc::new(subjects), wheel: None }
    }

    fn open_backend(
        &mut self,
        backend: &BackendConfig,
        limits: CaseLimits,
        core_index: usize,
    ) -> Result<SharedBackend> {
        let lance = read_lance(backend);
        self.wheel.take_if(|wheel| lance.python.as_ref() != Some(wheel.borrow().get_interpreter()));
        let Some(python) = &lance.python else {
            return open_linked_backend().context("this build does not link the `lance` crate");
        };
        let wheel = match &self.wheel {
            Some(wheel) => wheel,
            None => {
                let scratch_directory = backend
                    .scratch_directory
                    .as_ref()
                    .context("a wheel needs a scratch directory")?;
                let wheel = Wheel::new(python, lance.capabilities, scratch_directory, core_index)?;
                self.wheel.insert(Rc::new(wheel.into()))
            }
        };
        let CaseLimits { cpu_seconds, memory_mib } = limits;
        wheel.borrow_mut().set_limits(ResourceLimits { cpu_seconds, memory_mib });
        Ok(wheel.clone())
    }
}

impl Environment for LanceEnvironment {
    fn open_resources(
        &mut self,
        backend: Option<&BackendConfig>,
        limits: CaseLimits,
        core_index: usize,
    ) -> Result<Vec<Rc<dyn Any>>> {
        let mut resources: Vec<Rc<dyn Any>> = vec![self.subjects.clone()];
        if let Some(backend) = backend {
            resources.push(Rc::new(self.open_backend(backend, limits, core_index)?));
            resources.extend(self.wheel.clone().map(|wheel| Rc::new(wheel) as Rc<dyn Any>));
        }
        Ok(resources)
    }

    fn get_child_cpu_seconds(&self) -> f64 {
        self.wheel.as_ref().map_or(0.0, |wheel| wheel.borrow_mut().get_cpu_seconds())
    }
}
