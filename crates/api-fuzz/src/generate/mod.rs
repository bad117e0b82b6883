//! Random choices with per-case weights, and random schemas.

mod profile;
mod schema;
mod swarm;

pub use swarm::SwarmGenerator;
