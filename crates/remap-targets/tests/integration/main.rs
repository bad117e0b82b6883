//! The integration tests, in one binary so that Lance is linked once.

mod compact_remap;
#[allow(dead_code, reason = "the command-line tests use the other mutations")]
mod mutant_subject;
mod properties;
#[cfg(feature = "table")]
mod real_histories;
mod reproducers;
mod support;

use remap_targets::allocation::{COUNTING_ALLOCATOR, CountingAllocator};

#[global_allocator]
static ALLOCATOR: CountingAllocator = COUNTING_ALLOCATOR;
