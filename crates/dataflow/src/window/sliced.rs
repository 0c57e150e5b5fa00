//! The operator behind tumbling, sliding and calendar windows.
//!
//! State is kept by slice, then by key. A record costs one lookup in its slice's table, no key has
//! a timer, and a window is put together from its slices when it fires.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::{mem, slice};

use yarnflow_state::{KeyedMap, LOOKAHEAD, Place, Restore, Snapshot, State};

use super::blocks::{Blocks, Slices};
use super::grid::{Grid, Millis, clamp, reach};
use super::{LateRecords, Rows, Window};
use crate::channel::{AnyBatch, Batch};
use crate::operator::{Operator, Signal, StateVisitor, restore_watermark, store_watermark};
use crate::{Aggregate, Collector, Context, Data, KeySelector, Result, Timestamp};

const SLICES: &str = "slices";

/// A stored accumulator: its slice, and the watermark up to which its windows have fired.
type Stored<V> = (Window, Timestamp, V);
type Output<T, S, A, R> =
    Collector<<R as Rows<<S as KeySelector<T>>::Key, T>>::Row<<A as Aggregate<T>>::Output>>;

pub(super) struct Sliced<T, S: KeySelector<T>, A: Aggregate<T>, R> {
    grid: Grid,
    selector: S,
    aggregate: A,
    slices: Slices<S::Key, A::Accumulator>,
    blocks: Blocks<S::Key, A::Accumulator>,
    /// Unlike the input's watermark, it survives a restore, so that no window fires twice.
    watermark: Timestamp,
    /// Restored slices by the watermark of the task that stored them, until they have caught up.
    restored: BTreeMap<Timestamp, Slices<S::Key, A::Accumulator>>,
    /// The emptied table of the last tumbling window, for the next one.
    spare: KeyedMap<S::Key, A::Accumulator>,
    places: Vec<Place>,
    late: LateRecords,
    types: PhantomData<fn(T) -> R>,
}

impl<T: Data, S: KeySelector<T>, A: Aggregate<T>, R: Rows<S::Key, T>> Sliced<T, S, A, R> {
    pub(super) fn open(
        grid: Grid,
        selector: S,
        aggregate: A,
        context: &Context,
        restore: &mut Restore,
    ) -> Result<Self> {
        grid.check_shape(restore)?;
        aggregate.signature().check(restore)?;
        let mut restored = BTreeMap::<_, Slices<_, _>>::new();
        let latest = context.latest_credible_time();
        restore.keyed(SLICES, |key, (stored, watermark, state): Stored<A::Accumulator>| {
            let watermark = if watermark <= latest { watermark } else { Timestamp::MIN };
            let slice = grid.stored_slice(stored)?;
            restored
                .entry(watermark)
                .or_default()
                .entry(slice.start)
                .or_default()
                .insert(key, state);
            Ok(())
        })?;
        let watermark =
            restored.keys().copied().fold(restore_watermark(restore, context)?, Timestamp::max);
        Ok(Self {
            grid,
            selector,
            aggregate,
            slices: Slices::new(),
            blocks: Blocks::default(),
            watermark,
            restored,
            spare: KeyedMap::default(),
            places: Vec::new(),
            late: LateRecords::new(context),
            types: PhantomData,
        })
    }

    /// Adds records to the accumulators of their keys.
    fn add(
        table: &mut KeyedMap<S::Key, A::Accumulator>,
        (selector, aggregate, places): (&S, &A, &mut Vec<Place>),
        records: &[T],
    ) -> Result<()> {
        table.locate(|record| selector.key(record), records, places);
        for (record, place) in records.iter().zip(&*places) {
            let key = selector.key(record);
            match table.get_at(*place, &key) {
                Some(state) => aggregate.add(state, record)?,
                None => _ = table.insert(key.into_owned(), aggregate.start(record)?),
            }
        }
        Ok(())
    }

    /// Takes a record that is in a gap between windows, or in one that has fired.
    fn take_straggler(
        &mut self,
        record: &T,
        time: Millis,
        out: &mut Output<T, S, A, R>,
    ) -> Result<()> {
        let (grid, watermark) = (self.grid, reach(self.watermark));
        let mut window = grid.first_reaching(time).max(grid.first_kept(watermark));
        if window > time {
            if grid.is_late(time, watermark) {
                self.late.take(R::late(record.clone()), out);
            }
            return Ok(());
        }
        let table = self.slices.entry(grid.slice_of(time).start).or_default();
        let alone = slice::from_ref(record);
        Self::add(table, (&self.selector, &self.aggregate, &mut self.places), alone)?;
        if let Some(block) = self.blocks.holding(time) {
            Self::add(block, (&self.selector, &self.aggregate, &mut self.places), alone)?;
        }
        let key = self.selector.key(record);
        while window <= time && window < grid.first_open(watermark) {
            let mut parts =
                self.slices.range(grid.span(window)).filter_map(|(_, table)| table.get(&key));
            if let Some(mut state) = parts.next().cloned() {
                parts.try_for_each(|part| self.aggregate.merge(&mut state, part))?;
                self.emit(window, [((*key).clone(), state)], out)?;
            }
            window = grid.next(window);
        }
        Ok(())
    }

    /// Fires the windows that close between two watermarks, and drops what they alone needed.
    fn advance(
        &mut self,
        from: Timestamp,
        to: Timestamp,
        out: &mut Output<T, S, A, R>,
    ) -> Result<()> {
        let grid = self.grid;
        let mut window =
            if from == Timestamp::MIN { Millis::MIN / 2 } else { grid.first_open(reach(from)) };
        while let Some((&slice, _)) = self.slices.range(window..).next() {
            window = window.max(grid.first_reaching(slice));
            if window >= grid.first_open(reach(to)) {
                break;
            }
            let mut states = self.assemble(window)?.take();
            let keys = states.count();
            self.emit(window, states.drain(), out)?;
            if grid.is_simple() {
                states.shrink_to(keys);
                self.spare = states.into();
            }
            window = grid.next(window);
        }
        self.slices = self.slices.split_off(&grid.first_kept(reach(to)));
        if self.slices.is_empty() {
            self.blocks = Blocks::default();
        }
        Ok(())
    }

    fn assemble(&mut self, window: Millis) -> Result<KeyedMap<S::Key, A::Accumulator>> {
        if self.grid.is_simple() {
            return Ok(self.slices.remove(&window).unwrap_or_default());
        }
        self.blocks.assemble(window, self.grid, &self.slices, &self.aggregate)
    }

    fn emit(
        &self,
        window: Millis,
        states: impl IntoIterator<Item = (S::Key, A::Accumulator)>,
        out: &mut Output<T, S, A, R>,
    ) -> Result<()> {
        let window = clamp(&self.grid.span(window));
        out.set_time(window.last());
        out.extend(
            states
                .into_iter()
                .map(|(key, state)| R::row(window, key, self.aggregate.finish(state))),
        );
        Ok(out.check_interrupts()?)
    }
}

impl<T: Data, S: KeySelector<T>, A: Aggregate<T>, R: Rows<S::Key, T>> Operator
    for Sliced<T, S, A, R>
{
    type In = T;
    type Out = R::Row<A::Output>;

    /// After a change of parallelism, state comes from tasks whose watermarks may have differed.
    fn start(&mut self, out: &mut Collector<Self::Out>) -> Result<()> {
        let mut all = Slices::new();
        for (watermark, slices) in mem::take(&mut self.restored) {
            self.slices = slices;
            self.advance(watermark, self.watermark, out)?;
            self.blocks = Blocks::default();
            for (start, mut table) in mem::take(&mut self.slices) {
                let joined = all.entry(start).or_default();
                for (key, state) in table.take() {
                    joined.insert(key, state);
                }
            }
        }
        self.slices = all;
        Ok(())
    }

    fn process(&mut self, batch: &mut Batch<T>, out: &mut Collector<Self::Out>) -> Result<()> {
        let first_punctual = self.grid.first_punctual(reach(self.watermark));
        let mut done = 0;
        while let [time, later @ ..] = &batch.times[done..] {
            let slice = self.grid.slice_of(time.as_millis().into());
            if slice.start < first_punctual || self.grid.is_gap(&slice) {
                out.set_time(*time);
                self.take_straggler(&batch.records[done], time.as_millis().into(), out)?;
                done += 1;
                continue;
            }
            // Neighbouring records are mostly in one slice, which is then found only once.
            let Window { start, end } = clamp(&slice);
            let in_slice = |time: &&Timestamp| (start..end).contains(time);
            let run = 1 + later.iter().take(LOOKAHEAD - 1).take_while(in_slice).count();
            let new = || mem::take(&mut self.spare);
            let table = self.slices.entry(slice.start).or_insert_with(new);
            let records = &batch.records[done..][..run];
            Self::add(table, (&self.selector, &self.aggregate, &mut self.places), records)?;
            done += run;
        }
        batch.clear();
        Ok(out.check_interrupts()?)
    }

    fn signal(&mut self, signal: Signal, out: &mut Collector<Self::Out>) -> Result<()> {
        if let Signal::Watermark(watermark) = signal
            && watermark > self.watermark
        {
            let before = mem::replace(&mut self.watermark, watermark);
            self.advance(before, watermark, out)?;
        }
        out.forward(signal)
    }

    fn states(&mut self, visit: &mut StateVisitor<'_>) {
        visit(SLICES, self);
    }

    fn snapshot(&mut self, snapshot: &mut Snapshot<'_>) -> Result<()> {
        store_watermark(snapshot, self.watermark);
        self.aggregate.signature().store(snapshot);
        self.grid.store_shape(snapshot);
        Ok(())
    }
}

/// The slices are stored as one state, in which a key has an entry for each of its slices.
impl<T, S: KeySelector<T>, A: Aggregate<T>, R> State for Sliced<T, S, A, R> {
    fn bytes(&self) -> usize {
        let tables = self.slices.values().chain(self.blocks.tables()).chain([&self.spare]);
        tables.map(KeyedMap::bytes).sum()
    }

    fn snapshot(&mut self, name: &str, snapshot: &mut Snapshot<'_>) -> Result<()> {
        let (grid, watermark) = (self.grid, self.watermark);
        snapshot.keyed::<(S::Key, Stored<A::Accumulator>), _>(name, || {
            let freeze = |(start, table): (&Millis, &mut KeyedMap<_, _>)| {
                (clamp(&grid.slice_of(*start)), table.freeze())
            };
            let frozen: Vec<_> = self.slices.iter_mut().map(freeze).collect();
            move |writer| {
                frozen.into_iter().try_for_each(|(slice, table)| {
                    table
                        .iter()
                        .try_for_each(|(key, state)| writer.put(key, &(slice, watermark, state)))
                })
            }
        });
        Ok(())
    }
}
