//! Draws choices from the bytes of an input. No byte serves two choices.

use std::ops::RangeInclusive;

use arbitrary::{Arbitrary, Unstructured};
use engine::input::{Random, decode};
use rand::{Rng, SeedableRng};

/// The discriminant is the probability in 32nds.
#[derive(Clone, Copy, PartialEq)]
pub enum Probability {
    Never = 0,
    VeryLow = 1,
    Low = 3,
    Quarter = 8,
    Half = 16,
    FiveEighths = 20,
    ThreeQuarters = 24,
    Always = 32,
}

pub struct ChoiceSource {
    bytes: std::vec::IntoIter<u8>,
    /// Serves the few cases that need more bytes than an input has.
    fallback: Random,
}

struct RemainingBytes(Vec<u8>);

impl Arbitrary<'_> for RemainingBytes {
    fn arbitrary(bytes: &mut Unstructured) -> arbitrary::Result<Self> {
        Ok(Self(bytes.bytes(bytes.len())?.to_vec()))
    }
}

impl ChoiceSource {
    pub fn new(input: &[u8]) -> Self {
        let (RemainingBytes(bytes), seed) = decode(input);
        Self { bytes: bytes.into_iter(), fallback: Random::seed_from_u64(seed) }
    }

    pub fn draw_below(&mut self, limit: usize) -> usize {
        let mut draw_byte = || self.bytes.next().unwrap_or_else(|| self.fallback.next_u32() as u8);
        usize::from(u16::from_le_bytes([draw_byte(), draw_byte()])) % limit
    }

    pub fn draw_in(&mut self, range: RangeInclusive<usize>) -> usize {
        *range.start() + self.draw_below(range.count())
    }

    pub fn draw_bool(&mut self, probability: Probability) -> bool {
        self.draw_below(Probability::Always as usize) < probability as usize
    }

    pub fn choose<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.draw_below(items.len())].clone()
    }

    /// Chooses one of `items`, unless there are none.
    pub fn choose_any<T>(&mut self, items: impl IntoIterator<Item = T>) -> Option<T> {
        let mut items = Vec::from_iter(items);
        (!items.is_empty()).then(|| items.swap_remove(self.draw_below(items.len())))
    }

    /// Chooses one of `items` with this `probability`, and otherwise none.
    pub fn choose_optional<T: Clone>(
        &mut self,
        probability: Probability,
        items: &[T],
    ) -> Option<T> {
        self.draw_bool(probability).then(|| self.choose(items))
    }

    /// Chooses among pairs of an item and its weight.
    pub fn choose_weighted<T: Clone>(&mut self, items: &[(T, usize)]) -> T {
        let mut remainder = self.draw_below(items.iter().map(|(_, weight)| weight).sum());
        for (item, weight) in items {
            match remainder.checked_sub(*weight) {
                Some(rest) => remainder = rest,
                None => return item.clone(),
            }
        }
        unreachable!("the remainder starts below the sum of the weights")
    }
}
