//! Each oracle fails on a backend that violates it, and passes on the same case without the mutation.
//! No test depends on Lance keeping a bug.

mod allowed_errors;
mod mutant;
mod postconditions;
mod results;
