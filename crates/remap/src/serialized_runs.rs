//! Reads the runs of a Roaring bitmap from its portable serialization, which is several times
//! faster than its iterator.

use std::{io, ops::Range};

use roaring::RoaringBitmap;

/// The magic number of a bitmap that has run containers.
const RUN_COOKIE: u16 = 12347;
/// With fewer containers, the format omits the offset header.
const MIN_CONTAINERS_WITH_OFFSETS: usize = 4;

/// Two little-endian `u16` values.
type U16Pair = [u8; 4];

#[inline(always)]
fn decode_pair(pair: &U16Pair) -> [u64; 2] {
    let both = u32::from_le_bytes(*pair);
    [both & 0xffff, both >> 16].map(u64::from)
}

/// A bitmap that has only run containers.
pub(super) struct SerializedRuns {
    bytes: Vec<u8>,
    container_count: usize,
}

/// The runs among 65,536 rows. Never empty.
pub(super) struct RunContainer<'a> {
    first_row: u64,
    row_count: u64,
    /// The start of each run, and its length minus one.
    runs: &'a [U16Pair],
}

impl SerializedRuns {
    /// Serializes `bitmap`. Returns `None` if it is empty or has another kind of container.
    #[inline]
    pub fn from_bitmap(bitmap: &RoaringBitmap) -> Option<Self> {
        let mut bytes = vec![0; bitmap.serialized_size()];
        bitmap.serialize_into(SliceWriter(&mut bytes)).expect("the buffer has the serialized size");
        let (header, rest) = bytes.split_first_chunk()?;
        let [cookie, last_container] = decode_pair(header);
        if cookie != u64::from(RUN_COOKIE) {
            return None;
        }
        let containers = last_container as usize + 1;
        let run_flags = &rest[..containers.div_ceil(8)];
        let run_container_count: u32 = run_flags.iter().map(|flags| flags.count_ones()).sum();
        (run_container_count as usize == containers)
            .then_some(Self { bytes, container_count: containers })
    }

    pub fn containers(&self) -> impl Iterator<Item = RunContainer<'_>> {
        let table_bytes = self.container_count * size_of::<U16Pair>();
        let after_flags = &self.bytes[size_of::<U16Pair>() + self.container_count.div_ceil(8)..];
        let (descriptions, mut rest) = after_flags.split_at(table_bytes);
        if self.container_count >= MIN_CONTAINERS_WITH_OFFSETS {
            rest = &rest[table_bytes..];
        }
        descriptions.as_chunks().0.iter().map(decode_pair).map(move |[key, last_rank]| {
            let (count, runs) =
                rest.split_first_chunk().expect("a container starts with its run count");
            let run_bytes;
            (run_bytes, rest) =
                runs.split_at(usize::from(u16::from_le_bytes(*count)) * size_of::<U16Pair>());
            RunContainer {
                first_row: key << 16,
                row_count: last_rank + 1,
                runs: run_bytes.as_chunks().0,
            }
        })
    }
}

impl RunContainer<'_> {
    #[inline(always)]
    fn decode_run(&self, stored: &U16Pair) -> Range<u64> {
        let [start, last_rank] = decode_pair(stored);
        self.first_row + start..self.first_row + start + last_rank + 1
    }

    #[inline(always)]
    pub fn runs(&self) -> impl Iterator<Item = Range<u64>> {
        self.runs.iter().map(|stored| self.decode_run(stored))
    }

    /// The range from the first row to the last.
    pub fn span(&self) -> Range<u64> {
        self.decode_run(&self.runs[0]).start..self.decode_run(&self.runs[self.runs.len() - 1]).end
    }

    /// Whether exactly one row separates each pair of runs. Roaring's runs are never adjacent.
    pub fn has_only_single_gaps(&self) -> bool {
        let span = self.span();
        span.end - span.start == self.row_count + self.runs.len() as u64 - 1
    }
}

/// Writes into a slice. Roaring writes two bytes at a time, which takes twice as long into a
/// `Vec`, and five times as long with the `Write` implementation of `&mut [u8]`.
struct SliceWriter<'a>(&'a mut [u8]);

impl io::Write for SliceWriter<'_> {
    #[inline(always)]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let next = self.0.split_off_mut(..bytes.len()).ok_or(io::ErrorKind::WriteZero)?;
        next.copy_from_slice(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
