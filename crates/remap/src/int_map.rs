//! A hash map for trusted keys that consist of one integer.

use std::{
    collections::HashMap,
    hash::{BuildHasherDefault, Hasher},
};

/// 2^64 divided by the golden ratio.
const HASH_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

pub(super) type IntMap<K, V> = HashMap<K, V, BuildHasherDefault<IntHasher>>;

/// Hashes only the last integer written. Composite keys collide, which is slow but correct.
#[derive(Clone, Copy, Default)]
pub(super) struct IntHasher(u64);

impl Hasher for IntHasher {
    /// The low bits of a product select the bucket and do not depend on the key's high bits.
    /// Without the fold, ids with a power-of-two stride would share one bucket.
    #[inline]
    fn finish(&self) -> u64 {
        let product = self.0.wrapping_mul(HASH_MULTIPLIER);
        product ^ product >> 32
    }

    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.iter().fold(0, |key, &byte| key << 8 | u64::from(byte));
    }

    #[inline]
    fn write_u32(&mut self, key: u32) {
        self.0 = key.into();
    }

    /// Mixes in the fragment id, because the fold does not reach a stride in the high half.
    #[inline]
    fn write_u64(&mut self, key: u64) {
        self.0 = key ^ (key >> 32).wrapping_mul(HASH_MULTIPLIER) >> 32;
    }
}

/// The bytes that `map` has allocated: an entry and a control byte per bucket, plus one control group.
pub(super) fn count_heap_bytes<K, V>(map: &IntMap<K, V>) -> usize {
    match map.capacity() {
        0 => 0,
        capacity => (capacity + 1).next_power_of_two() * (size_of::<(K, V)>() + 1) + 16,
    }
}

#[cfg(test)]
mod tests {
    use std::{collections::HashSet, hash::BuildHasher};

    use super::*;

    fn hash_key(key: impl std::hash::Hash) -> u64 {
        BuildHasherDefault::<IntHasher>::default().hash_one(key)
    }

    fn count_used_buckets(hash: impl Fn(u32) -> u64) -> usize {
        (0..1024).map(|index| hash(index << 20) % 2048).collect::<HashSet<_>>().len()
    }

    #[test]
    fn fold_distributes_strided_ids() {
        // Random hashes would put 1,024 ids into about 806 of 2,048 buckets.
        let bucket_count = count_used_buckets(hash_key);
        assert!(bucket_count > 768, "{bucket_count}");
        assert_eq!(count_used_buckets(|id| u64::from(id).wrapping_mul(HASH_MULTIPLIER)), 1);
    }

    #[test]
    fn addresses_in_strided_fragments_are_distributed() {
        assert!(count_used_buckets(|id| hash_key(u64::from(id) << 32)) > 700);
    }

    #[test]
    fn hash_is_deterministic() {
        assert_eq!(hash_key(1u32), 0x9e37_79b9_e17d_05ac);
    }

    #[test]
    fn resize_preserves_entries() {
        let mut map = IntMap::default();
        (0..4096u32).for_each(|index| assert_eq!(map.insert(index << 20, index), None));
        assert!((0..4096).all(|index| map[&(index << 20)] == index));
    }

    #[test]
    fn composite_keys_collide_but_stay_correct() {
        assert_eq!(hash_key((1u32, 7u32)), hash_key((2u32, 7u32)));
        let map: IntMap<_, _> = (0..100u32).map(|first| ((first, 7u32), first)).collect();
        assert!((0..100).all(|first| map[&(first, 7)] == first));
    }
}
