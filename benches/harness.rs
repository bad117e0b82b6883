//! Measures the throughput of the remap targets, and the fraction of it that is harness overhead.

use std::time::{Duration, Instant};

use remap_fuzz::{
    subject::Subjects,
    targets::{CheckContext, REGISTRY},
};

#[global_allocator]
static ALLOCATOR: remap_fuzz::CountingAllocator = remap_fuzz::COUNTING_ALLOCATOR;

const CASE_COUNT: u64 = 30_000;

fn main() {
    println!("| Target | Cases per second | Generator, model and bookkeeping |\n|---|--:|--:|");
    let (no_subjects, all_subjects) = (Subjects::none(), Subjects::default());
    for name in ["step", "chain"] {
        let target = REGISTRY.find_target(name).expect("a default target");
        let (mut overhead, mut total) = (Duration::ZERO, Duration::ZERO);
        for index in 0..CASE_COUNT {
            let time_case = |subjects: &Subjects| {
                let start = Instant::now();
                let case = (target.generate)(&REGISTRY.schedule_input(1, name, index));
                case.run(CheckContext::new(&[subjects], &[]));
                drop(case);
                start.elapsed()
            };
            // The order alternates, because the first run of a case pays for the page faults.
            if index.is_multiple_of(2) {
                overhead += time_case(&no_subjects);
                total += time_case(&all_subjects);
            } else {
                total += time_case(&all_subjects);
                overhead += time_case(&no_subjects);
            }
        }
        let rate = CASE_COUNT as f64 / total.as_secs_f64();
        println!("| `{name}` | {rate:.0} | {:.0}% |", 100.0 * overhead.div_duration_f64(total));
    }
}
