//! Encodes row ids in Lance's stored format, validly or with one defect. It uses only the generated
//! protobuf types, so it shares no bug with Lance's encoder.

use std::ops::Range;

use itertools::Itertools;
use lance_table::format::pb::{self, encoded_u64_array as array, u64_segment as segment};
use prost::Message;
use rand::RngExt;
use serde::{Deserialize, Serialize};

use crate::history::recipe::Random;

/// The maximum number of ids, present or not, in a range with holes or with a bitmap.
const MAX_HOLE_SPAN: u64 = 1 << 10;
const MAX_BITMAP_SPAN: u64 = 1 << 13;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, arbitrary::Arbitrary)]
#[serde(rename_all = "snake_case")]
pub enum SegmentEncoding {
    Ranges,
    Holes(ArrayWidth),
    Bitmap,
    SortedArray(ArrayWidth),
    Array(ArrayWidth),
}

/// The minimum width of an array's offsets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, arbitrary::Arbitrary)]
#[serde(rename_all = "snake_case")]
pub enum ArrayWidth {
    U16,
    U32,
    U64,
}

/// Splits `ids` into maximal runs of consecutive ids. No id may be `u64::MAX`.
pub fn list_runs(ids: &[u64]) -> Vec<Range<u64>> {
    let runs = ids.chunk_by(|&id, &next| next == id + 1);
    runs.map(|run| run[0]..run[0] + run.len() as u64).collect()
}

fn encode_array(values: &[u64], width: ArrayWidth) -> pb::EncodedU64Array {
    let base = values.iter().copied().min().unwrap_or(0);
    let max_offset = values.iter().map(|value| value - base).max().unwrap_or(0);
    let pack = |base: u64, byte_count: usize| {
        let offsets = values.iter().map(|value| (value - base).to_le_bytes());
        offsets.flat_map(|bytes| bytes.into_iter().take(byte_count)).collect()
    };
    let array = if width == ArrayWidth::U16 && max_offset <= u16::MAX.into() {
        array::Array::U16Array(array::U16Array { base, offsets: pack(base, 2) })
    } else if width != ArrayWidth::U64 && max_offset <= u32::MAX.into() {
        array::Array::U32Array(array::U32Array { base, offsets: pack(base, 4) })
    } else {
        array::Array::U64Array(array::U64Array { values: pack(0, 8) })
    };
    pb::EncodedU64Array { array: Some(array) }
}

fn encode_range(Range { start, end }: Range<u64>) -> segment::Segment {
    segment::Segment::Range(segment::Range { start, end })
}

fn encode_sequence(segments: Vec<segment::Segment>) -> Vec<u8> {
    let segments = segments.into_iter().map(|segment| pb::U64Segment { segment: Some(segment) });
    pb::RowIdSequence { segments: segments.collect() }.encode_to_vec()
}

pub fn encode_ids(ids: &[u64], encoding: SegmentEncoding) -> Vec<u8> {
    let has_range_end = !ids.contains(&u64::MAX);
    let span = match ids {
        [] => Some(0..0),
        [first, ..] if has_range_end && ids.is_sorted() => Some(*first..ids[ids.len() - 1] + 1),
        _ => None,
    };
    let segment = match (encoding, span) {
        (SegmentEncoding::Ranges, _) if has_range_end => {
            return encode_sequence(list_runs(ids).into_iter().map(encode_range).collect());
        }
        (SegmentEncoding::Holes(width), Some(Range { start, end }))
            if end - start <= MAX_HOLE_SPAN =>
        {
            let holes = (start..end).filter(|id| ids.binary_search(id).is_err()).collect_vec();
            let holes = Some(encode_array(&holes, width));
            segment::Segment::RangeWithHoles(segment::RangeWithHoles { start, end, holes })
        }
        (SegmentEncoding::Bitmap, Some(Range { start, end })) if end - start <= MAX_BITMAP_SPAN => {
            let mut bitmap = vec![0; (end - start).div_ceil(8) as usize];
            for offset in ids.iter().map(|id| (id - start) as usize) {
                bitmap[offset / 8] |= 1 << (offset % 8);
            }
            segment::Segment::RangeWithBitmap(segment::RangeWithBitmap { start, end, bitmap })
        }
        (SegmentEncoding::SortedArray(width), _) if ids.is_sorted() => {
            segment::Segment::SortedArray(encode_array(ids, width))
        }
        (SegmentEncoding::Array(width), _) => segment::Segment::Array(encode_array(ids, width)),
        _ => segment::Segment::Array(encode_array(ids, ArrayWidth::U16)),
    };
    encode_sequence(vec![segment])
}

/// Returns a sequence that a decoder must reject, with the name of its defect.
pub fn encode_defect(random: &mut Random) -> (&'static str, Vec<u8>) {
    let start = random.random_range(1..100);
    let end = start + random.random_range(3..300);
    let width = [ArrayWidth::U16, ArrayWidth::U32, ArrayWidth::U64][random.random_range(0..3)];
    let encode_holes = |holes: Option<&[u64]>| {
        let holes = holes.map(|holes| encode_array(holes, width));
        segment::Segment::RangeWithHoles(segment::RangeWithHoles { start, end, holes })
    };
    let encode_bitmap = |end: u64, bitmap: Vec<u8>| {
        segment::Segment::RangeWithBitmap(segment::RangeWithBitmap { start, end, bitmap })
    };
    let encode_raw_array = |array| segment::Segment::Array(pb::EncodedU64Array { array });
    let mut unsorted = (start..end).collect_vec();
    let index = random.random_range(1..unsorted.len());
    unsorted[index] = unsorted[index - 1] - random.random_range(0..2) * u64::from(index > 1);
    let (name, segment) = match random.random_range(0..14) {
        0 => ("reversed range", encode_range(end..start)),
        1 => ("missing holes", encode_holes(None)),
        2 => ("unsorted holes", encode_holes(Some(&unsorted))),
        3 => ("hole below the range", encode_holes(Some(&[start - 1]))),
        4 => ("hole above the range", encode_holes(Some(&[end + random.random_range(0..2)]))),
        5 => ("bitmap of the wrong length", encode_bitmap(start + 9, vec![1])),
        6 => {
            let bit_count = random.random_range(1..8);
            let padding = 1 << random.random_range(bit_count..8);
            ("bitmap with a padding bit", encode_bitmap(start + 8 + bit_count, vec![1, padding]))
        }
        7 => {
            ("unsorted sorted array", segment::Segment::SortedArray(encode_array(&unsorted, width)))
        }
        8 => ("missing array", encode_raw_array(None)),
        9 => {
            let array = array::U32Array { base: 0, offsets: vec![0; 6] };
            ("partial array element", encode_raw_array(Some(array::Array::U32Array(array))))
        }
        10 => {
            let (base, offsets) = (u64::MAX, vec![1, 0, 0, 0]);
            let array = match width {
                ArrayWidth::U16 => array::Array::U16Array(array::U16Array { base, offsets }),
                _ => array::Array::U32Array(array::U32Array { base, offsets }),
            };
            ("array offset that overflows", encode_raw_array(Some(array)))
        }
        11 => return ("length above 2^64", encode_sequence(vec![encode_range(0..u64::MAX); 2])),
        _ => return corrupt_framing(encode_sequence(vec![encode_range(start..end)]), random),
    };
    (name, encode_sequence(vec![segment]))
}

/// `bytes` is a sequence of one range: the key and length of the segment, and then those of the range.
fn corrupt_framing(mut bytes: Vec<u8>, random: &mut Random) -> (&'static str, Vec<u8>) {
    const FIELD_1_VARINT: u8 = 0x08;
    const FIELD_15_MESSAGE: u8 = 0x7a;
    let name = match random.random_range(0..6) {
        0 => {
            bytes.pop();
            "truncated segment"
        }
        1 => {
            bytes[0] = FIELD_15_MESSAGE;
            "unknown field"
        }
        2 => {
            bytes[0] = FIELD_1_VARINT;
            "segment with the wrong wire type"
        }
        3 => {
            bytes[2] = FIELD_15_MESSAGE;
            "unknown segment type"
        }
        4 => {
            bytes[2] = FIELD_1_VARINT;
            "range with the wrong wire type"
        }
        _ => {
            bytes[3] += 1;
            "truncated range"
        }
    };
    (name, bytes)
}
