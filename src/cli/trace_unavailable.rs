//! The `trace` command in a build without the crates that decode a fragment reuse index.

use anyhow::{Result, bail};
use engine::exit::Exit;

use super::args;

pub fn run_trace(_: &args::TraceArgs) -> Result<Exit> {
    bail!("`trace` is not in this build: install `protoc` and build with `--features dataset`")
}
