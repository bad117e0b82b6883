//! The `remap-fuzz` command.

#[global_allocator]
static ALLOCATOR: remap_fuzz::CountingAllocator = remap_fuzz::COUNTING_ALLOCATOR;

fn main() -> std::process::ExitCode {
    remap_fuzz::Harness::default().main()
}
