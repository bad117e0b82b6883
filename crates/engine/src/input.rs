//! Decodes fuzzer inputs.

use std::hash::Hasher;

use arbitrary::{Arbitrary, Unstructured};
use rand::{Rng, SeedableRng};

/// The generator behind every seeded choice. Its output is the same on every platform.
pub type Random = rand_xoshiro::SplitMix64;

/// More bytes than any generator reads. Longer inputs are truncated.
pub const RECIPE_BYTES: usize = 2048;

/// Decodes `bytes` to an `R`, and returns it with their digest.
///
/// An exhausted `Unstructured` yields zeros, which would make every short input the same trivial
/// case, so the input is padded with pseudo-random bytes. Only the first eight bytes seed the
/// padding, which keeps the effect of any other mutation local.
///
/// The digest selects the size budget of the case. Every mutation changes it, so an engine that
/// keeps an expensive input does not spend its time on expensive variants.
pub fn decode<R: for<'a> Arbitrary<'a>>(bytes: &[u8]) -> (R, u64) {
    let bytes = &bytes[..bytes.len().min(RECIPE_BYTES)];
    let mut padded = [0; RECIPE_BYTES];
    Random::seed_from_u64(digest(&bytes[..bytes.len().min(8)])).fill_bytes(&mut padded);
    padded[..bytes.len()].copy_from_slice(bytes);
    let recipe = R::arbitrary(&mut Unstructured::new(&padded));
    (recipe.expect("recipes accept any bytes"), digest(bytes))
}

/// Returns a hash of `bytes` that is the same on every platform and in every release.
pub fn digest(bytes: &[u8]) -> u64 {
    let mut hasher = fnv::FnvHasher::default();
    hasher.write(bytes);
    Random::seed_from_u64(hasher.finish()).next_u64()
}

/// Returns a pseudo-random input that depends only on `seed`, `target` and `index`.
pub fn derive_input(seed: u64, target: &str, index: u64) -> [u8; 8] {
    digest(&[&seed.to_le_bytes(), target.as_bytes(), &index.to_le_bytes()].concat()).to_le_bytes()
}

/// Returns the first input, counting up from [`derive_input`], whose digest `is_scheduled` accepts
/// for `index`.
pub fn schedule_input(
    seed: u64,
    target: &str,
    index: u64,
    is_scheduled: fn(u64, u64) -> bool,
) -> [u8; 8] {
    let mut input = derive_input(seed, target, index);
    while !is_scheduled(digest(&input), index) {
        input = u64::from_le_bytes(input).wrapping_add(1).to_le_bytes();
    }
    input
}
