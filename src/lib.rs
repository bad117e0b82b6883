//! A fuzzing harness for the Lance table format: row-address remapping and whole tables.
//!
//! [`Harness`] is the command line, for a program that supplies its own [`subject`]: a remap that
//! is built from a [`history`]. [`remap`] is a faster, standalone remap.
//!
//! The hidden modules serve this repository's fuzzers, tests and benchmarks, and are not a stable
//! API.

// Lance's futures nest deeply.
#![recursion_limit = "256"]
// `println!` and `eprintln!` panic on a closed pipe.
#![warn(clippy::print_stdout, clippy::print_stderr)]

mod cli;
mod environment;
#[doc(hidden)]
pub mod fuzzer;
#[doc(hidden)]
pub mod known_bugs;
#[doc(hidden)]
pub mod lance;
mod readers;
#[doc(hidden)]
pub mod targets;

pub use cli::Harness;
#[doc(hidden)]
pub use engine::finding;
#[doc(inline)]
pub use remap;
#[doc(hidden)]
pub use remap_targets::model;
#[doc(inline)]
pub use remap_targets::{history, subject};
pub use targets::{COUNTING_ALLOCATOR, CountingAllocator};

/// The version of Lance that the in-process targets test.
pub const LANCE_VERSION: &str = env!("LANCE_VERSION");

/// That Lance as reports name it: its version, with a note if it is not the release.
pub const LINKED_LANCE: &str = concat!(env!("LANCE_VERSION"), env!("LANCE_ORIGIN"));

/// The version of the `lance` crate behind `--lance linked`.
#[doc(hidden)]
pub const FROZEN_LANCE_VERSION: &str = env!("FROZEN_LANCE_VERSION");

/// That crate as reports name it.
const FROZEN_LANCE: &str = concat!(env!("FROZEN_LANCE_VERSION"), env!("FROZEN_LANCE_ORIGIN"));
