//! Composes a linked node once it is looked up frequently.
//!
//! A version that deletes few rows is stored as a short list, and lists cannot be composed. Bitmaps
//! for all versions would multiply the memory and delay the first query. A node therefore gets a
//! bitmap only when following its links has cost about as much as composing it will.

use std::sync::{
    OnceLock,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use super::{compose, graph::FragmentNode};

/// Composing this many rows through a version costs about as much as one lookup in it.
const ROWS_PER_LOOKUP: u64 = 128;

#[derive(Debug, Default)]
pub(super) struct LazyComposition {
    lookup_count: AtomicU64,
    composed: OnceLock<Box<FragmentNode>>,
}

impl LazyComposition {
    /// The composed replacement of the linked node, if it has been built.
    #[inline(always)]
    pub fn get(&self) -> Option<&FragmentNode> {
        self.composed.get().map(|node| &**node)
    }

    /// Counts a lookup that follows several links from `node`, and composes `node` at the threshold.
    #[inline(never)]
    pub fn count_lookup(&self, node: &FragmentNode, nodes: &[FragmentNode]) {
        // Exactly one thread reaches the threshold, so the others do not block.
        if self.get().is_none()
            && self.lookup_count.fetch_add(1, Relaxed) == node.survivors.end() / ROWS_PER_LOOKUP
        {
            self.composed.get_or_init(|| Box::new(compose::compose_node(node, nodes)));
        }
    }
}

/// A clone starts with no lookups and no composed node.
impl Clone for LazyComposition {
    fn clone(&self) -> Self {
        Self::default()
    }
}
