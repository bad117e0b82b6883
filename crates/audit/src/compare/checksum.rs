//! Order-independent checksums of query results and index entries.

use std::hash::Hasher;

/// A checksum of the row ids of a result.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct RowChecksum {
    pub row_count: u64,
    id_sum: u64,
}

impl RowChecksum {
    pub fn add(&mut self, row_id: u64) {
        self.row_count += 1;
        self.id_sum = self.id_sum.wrapping_add(mix_bits(row_id));
    }
}

pub fn hash_cell(cell: &[u8]) -> u64 {
    let mut hasher = rustc_hash::FxHasher::default();
    hasher.write(cell);
    hasher.finish()
}

/// Returns what an index entry adds to a wrapping sum.
///
/// It is a bijection in each argument, so changing one entry changes the sum. It is linear in
/// neither, so swapping the keys of two rows changes the sum too.
pub fn hash_entry(key_hash: u64, address: u64) -> u64 {
    mix_bits(key_hash ^ mix_bits(address))
}

/// One step of SplitMix64, which is a bijection.
pub fn mix_bits(number: u64) -> u64 {
    let mut bits = number.wrapping_add(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

#[cfg(test)]
mod tests {
    use engine::input::Random;
    use rand::{RngExt, SeedableRng};

    use super::hash_entry;

    #[derive(Clone, Copy, Debug, PartialEq)]
    struct IndexEntry {
        hash: u64,
        address: u64,
    }

    fn sum_entries(entries: &[IndexEntry]) -> u64 {
        entries.iter().map(|it| hash_entry(it.hash, it.address)).fold(0, u64::wrapping_add)
    }

    /// Returns a boundary value half of the time.
    fn generate_number(random: &mut Random) -> u64 {
        let edges = [0, 1, 2, 1 << 32, u32::MAX.into(), 1 << 63, u64::MAX];
        edges.get(random.random_range(0..2 * edges.len())).copied().unwrap_or(random.random())
    }

    #[test]
    fn a_changed_missing_or_duplicate_entry_changes_the_sum() {
        let random = &mut Random::seed_from_u64(1);
        for _ in 0..20_000 {
            let [first, second, other] = [(); 3].map(|()| IndexEntry {
                hash: generate_number(random),
                address: generate_number(random),
            });
            let original = sum_entries(&[first, second]);
            assert_ne!(sum_entries(&[second]), original, "{first:?} is missing");
            assert_ne!(sum_entries(&[first, first, second]), original, "{first:?} is duplicated");
            for changed in [
                IndexEntry { hash: other.hash, ..first },
                IndexEntry { address: other.address, ..first },
            ] {
                assert!(changed == first || sum_entries(&[changed, second]) != original);
            }
            if first.hash != second.hash && first.address != second.address {
                let swapped = [
                    IndexEntry { hash: second.hash, ..first },
                    IndexEntry { hash: first.hash, ..second },
                ];
                assert_ne!(sum_entries(&swapped), original, "{swapped:?}");
            }
        }
    }
}
