//! The AFL++ binary of every target. Its one argument names the target.

use anyhow::{Context, Result};
use remap_fuzz::{fuzzer, targets};

#[global_allocator]
static ALLOCATOR: remap_fuzz::CountingAllocator = remap_fuzz::COUNTING_ALLOCATOR;

fn main() -> Result<()> {
    let target = targets::find_target(&std::env::args().nth(1).context("name a target")?)?;
    fuzzer::initialize();
    afl::fuzz!(|bytes: &[u8]| {
        let mut case = (target.generate)(bytes);
        fuzzer::adapt_case(&mut *case);
        fuzzer::check_case(&*case);
    });
    Ok(())
}
