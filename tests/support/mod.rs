//! Helpers that the integration tests share.

#![allow(dead_code, reason = "each test binary uses a subset")]

#[path = "../../crates/remap-targets/tests/integration/mutant_subject.rs"]
pub mod mutant_subject;

use remap_fuzz::targets::{AnyCase, REGISTRY};

#[global_allocator]
static ALLOCATOR: remap_fuzz::CountingAllocator = remap_fuzz::COUNTING_ALLOCATOR;

/// Yields the cases of `target` that a run with seed 1 generates.
pub fn generate_cases(target: &str) -> impl Iterator<Item = Box<dyn AnyCase>> {
    let target = REGISTRY.find_target(target).unwrap();
    (0..).map(|index| (target.generate)(&REGISTRY.schedule_input(1, target.name, index)))
}
