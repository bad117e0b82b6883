//! The pylance backend: installation, the child process, and the rendering of Python source.

pub mod capabilities;
mod child;
mod failure;
pub mod inspector;
pub mod install;
mod interpreter;
mod ipc;
mod render;
pub mod reproducer;
pub mod scan;
mod wheel;

pub use child::OVERLAY_VARIABLE;
pub use failure::is_missing_call;
pub use interpreter::Interpreter;
pub use table::backend::ResourceLimits;
pub use wheel::Wheel;
