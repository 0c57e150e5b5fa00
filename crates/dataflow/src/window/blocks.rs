//! Puts sliding windows together from their slices, without merging each slice for each window.
//!
//! A window is cut into [blocks](super::grid::Even::blocks) of 1, 2, 4, 8... slides, most of which the window
//! before it had too. Keeping those makes a window of *n* slides cost about log *n* merges for each
//! key. The kept blocks do not overlap, so they at most double the state.

use std::collections::BTreeMap;
use std::mem;
use std::ops::Range;

use yarnflow_state::KeyedMap;

use super::grid::{Grid, Millis};
use crate::{Aggregate, Data, Key, Result};

/// The accumulators of each slice, by its start.
pub(super) type Slices<K, V> = BTreeMap<Millis, KeyedMap<K, V>>;

/// A span with no more slices than this is merged from them each time.
const FEW_SLICES: usize = 3;

/// The merged blocks of the last window. They are derived from the slices, and are not stored.
pub(super) struct Blocks<K, V>(Vec<(Range<Millis>, KeyedMap<K, V>)>);

impl<K, V> Default for Blocks<K, V> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<K: Key, V: Data> Blocks<K, V> {
    pub(super) fn tables(&self) -> impl Iterator<Item = &KeyedMap<K, V>> {
        self.0.iter().map(|(_, table)| table)
    }

    /// The block that must take a record at `time`, as its slice does.
    pub(super) fn holding(&mut self, time: Millis) -> Option<&mut KeyedMap<K, V>> {
        self.0.iter_mut().find(|(span, _)| span.contains(&time)).map(|(_, table)| table)
    }

    /// The accumulator of each key in `window`.
    pub(super) fn assemble<T>(
        &mut self,
        window: Millis,
        grid: Grid,
        slices: &Slices<K, V>,
        aggregate: &impl Aggregate<T, Accumulator = V>,
    ) -> Result<KeyedMap<K, V>> {
        let has_many = |span: &Range<Millis>| slices.range(span.clone()).nth(FEW_SLICES).is_some();
        let merge = |total: &mut KeyedMap<K, V>, parts: &KeyedMap<K, V>| {
            parts.iter().try_for_each(|(key, part)| {
                match total.get_mut(key) {
                    Some(state) => aggregate.merge(state, part)?,
                    None => _ = total.insert(key.clone(), part.clone()),
                }
                Ok(())
            })
        };
        let merge_slices = |total: &mut KeyedMap<K, V>, span: Range<Millis>| -> Result<()> {
            slices.range(span).try_for_each(|(_, parts)| merge(total, parts))
        };

        let (mut earlier, mut total) = (mem::take(&mut self.0), KeyedMap::default());
        let Some(even) = grid.even().filter(|_| has_many(&grid.span(window))) else {
            return merge_slices(&mut total, grid.span(window)).map(|()| total);
        };
        earlier.retain(|(kept, _)| even.blocks(window).any(|span| span == *kept));
        for span in even.blocks(window) {
            let block = match earlier.iter().position(|(kept, _)| *kept == span) {
                Some(index) => earlier.swap_remove(index).1,
                None if has_many(&span) => {
                    let mut block = KeyedMap::default();
                    merge_slices(&mut block, span.clone())?;
                    block
                }
                None => {
                    merge_slices(&mut total, span)?;
                    continue;
                }
            };
            merge(&mut total, &block)?;
            self.0.push((span, block));
        }
        Ok(total)
    }
}
