//! Edits that shrink a case.

use std::ops::Range;

use itertools::Itertools;

/// A change that makes a `T` simpler.
pub type Edit<T> = Box<dyn Fn(&mut T)>;

/// Lists ranges to remove from a list of `length` items, the largest first.
pub fn list_removal_ranges(length: usize) -> impl Iterator<Item = Range<usize>> {
    let parts = [1, 2, 4, 8, 16].into_iter().flat_map(move |parts| {
        (0..parts).rev().map(move |part| length * part / parts..length * (part + 1) / parts)
    });
    let powers = (0..length.checked_ilog2().unwrap_or(0)).rev().map(|bits| 1 << bits);
    let ends = powers.flat_map(move |size| [length - size..length, 0..size]);
    parts.chain(ends).filter(|part| !part.is_empty()).unique()
}

/// Returns edits that each remove a range from the list that `list` selects, which has `length`
/// items.
pub fn build_removal_edits<T: 'static, Item>(
    length: usize,
    list: impl Fn(&mut T) -> &mut Vec<Item> + Copy + 'static,
) -> impl Iterator<Item = Edit<T>> {
    list_removal_ranges(length)
        .map(move |part| edit(move |whole| drop(list(whole).drain(part.clone()))))
}

/// Boxes a closure as an [`Edit`].
pub fn edit<T>(change: impl Fn(&mut T) + 'static) -> Edit<T> {
    Box::new(change)
}
