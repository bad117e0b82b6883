//! The code that all libFuzzer binaries share.

use std::{
    env,
    os::unix::process::CommandExt,
    process::Command,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use remap_fuzz::targets::{Case, REGISTRY};

#[global_allocator]
static ALLOCATOR: remap_fuzz::CountingAllocator = remap_fuzz::COUNTING_ALLOCATOR;

/// Makes this binary the fuzzer of the target whose cases have the given type.
#[macro_export]
macro_rules! fuzz {
    ($case:ty) => {
        libfuzzer_sys::fuzz_target!(
            init: $crate::restart_without_entropic_schedule(),
            |input: remap_fuzz::fuzzer::FuzzInput<$case>| input.check()
        );
        libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
            $crate::mutate::<$case>(data, size, max_size, seed)
        });
    };
}

/// Restarts the process with `-entropic=0`. Each input has thousands of features, so libFuzzer's
/// default schedule would take three quarters of the time, and only a flag disables it.
pub fn restart_without_entropic_schedule() {
    let arguments: Vec<_> = env::args_os().collect();
    if !arguments.iter().any(|argument| argument.as_encoded_bytes().starts_with(b"-entropic="))
        && let Ok(program) = env::current_exe()
    {
        // If `exec` fails, the default schedule is slow but correct.
        let _ = Command::new(program)
            .arg0(&arguments[0])
            .arg("-entropic=0")
            .args(&arguments[1..])
            .exec();
    }
}

/// Mutates the input or, in half of the calls, replaces it by a new one from the built-in engine. A
/// mutation changes one choice, and many bugs need several rare choices that add no coverage.
pub fn mutate<C: Case>(data: &mut [u8], size: usize, max_size: usize, seed: u32) -> usize {
    static NEW_INPUT_COUNT: AtomicU64 = AtomicU64::new(0);
    if seed.count_ones().is_multiple_of(2) {
        return libfuzzer_sys::fuzzer_mutate(data, size, max_size);
    }
    let fresh =
        REGISTRY.schedule_input(seed.into(), C::TARGET, NEW_INPUT_COUNT.fetch_add(1, Relaxed));
    let size = fresh.len().min(max_size);
    data[..size].copy_from_slice(&fresh[..size]);
    size
}
