//! Starts the surveyed wheel for a test.

use std::sync::atomic::{AtomicUsize, Ordering};

use pylance::{Interpreter, Wheel, install::install_release};
use tempfile::TempDir;

use crate::coverage::SURVEYED_RELEASE;

/// Spreads the wheels of parallel tests over the cores.
static STARTED_COUNT: AtomicUsize = AtomicUsize::new(0);

/// The directory holds the tables, and must outlive the wheel.
pub fn start_wheel() -> (Wheel, TempDir) {
    let interpreter = install_release(&SURVEYED_RELEASE).unwrap();
    let interpreter = Interpreter { release: Some(SURVEYED_RELEASE), ..interpreter };
    let directory = tempfile::tempdir().unwrap();
    let core_index = STARTED_COUNT.fetch_add(1, Ordering::Relaxed);
    (Wheel::new(&interpreter, Default::default(), directory.path(), core_index).unwrap(), directory)
}
