//! Everything that needs the `lance` crate: a backend and an inspector.
//!
//! The backend is frozen. It interprets the calls that `calls` lists, and any other method or
//! keyword fails as unsupported.

// Lance's futures nest deeply.
#![recursion_limit = "256"]

mod backend;
mod calls;
mod convert;
mod encode;
mod failure;
pub mod inspector;
mod scan;

pub use backend::{Linked, get_capabilities};
