//! Measures the memory that a subject allocates.

use std::{alloc::System, hint::black_box};

use alloc_metrics::{MetricAlloc, thread_metrics};
use engine::{
    check::CheckResult,
    finding::{Finding, FindingValue, Property},
};

/// A reported size may differ from the allocated size by this factor, plus the slack below.
pub const SIZE_TOLERANCE_FACTOR: f64 = 1.25;
/// The slack in bytes per Roaring container, whose capacity a subject cannot read.
const SIZE_SLACK_PER_CONTAINER: usize = 56;
/// The slack in bytes per hash table, because a small table is mostly padding.
const SIZE_SLACK_PER_TABLE: usize = 160;

/// The global allocator that a binary declares so that reported sizes can be checked.
pub type CountingAllocator = MetricAlloc<System>;

/// The instance of [`CountingAllocator`].
pub const COUNTING_ALLOCATOR: CountingAllocator = MetricAlloc::new(System);

/// Returns the result of `build`, and the bytes that this thread allocated in it and has not freed.
pub fn measure_allocation<T>(build: impl FnOnce() -> T) -> (T, usize) {
    let before = thread_metrics();
    let value = build();
    (value, (thread_metrics() - before).allocated_bytes.max(0) as usize)
}

/// Whether this binary has declared the [`CountingAllocator`].
pub fn counts_allocations() -> bool {
    measure_allocation(|| black_box(Box::new(0u8))).1 > 0
}

/// Checks that `reported` bytes is close to `allocated` bytes.
pub fn check_reported_size(
    reported: usize,
    allocated: usize,
    container_count: usize,
    hash_table_count: usize,
) -> CheckResult {
    let slack =
        SIZE_SLACK_PER_CONTAINER * container_count + SIZE_SLACK_PER_TABLE * hash_table_count.max(1);
    let exceeds = |larger: usize, smaller: usize| {
        larger as f64 > smaller as f64 * SIZE_TOLERANCE_FACTOR + slack as f64
    };
    let symptom = match (exceeds(reported, allocated), exceeds(allocated, reported)) {
        (true, _) => "too large",
        (_, true) => "too small",
        _ => return Ok(()),
    };
    let finding = Finding::new(
        Property::DeepSize,
        FindingValue::Bytes(allocated),
        FindingValue::Bytes(reported),
    );
    if counts_allocations() { Err(finding.with_symptom(symptom)) } else { Ok(()) }
}
