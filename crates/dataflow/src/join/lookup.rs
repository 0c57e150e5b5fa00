//! Joins a stream with a table that each task holds in full.

use std::fmt::{self, Debug};
use std::marker::PhantomData;
use std::thread;
use std::time::{Duration, Instant};

use yarnflow_core::{Failure, FailureKind, describe};
use yarnflow_state::{KeyedMap, Snapshot, State, to_stored};

use super::table_load::TableLoad;
use crate::channel::Batch;
use crate::context::Activity;
use crate::operator::{Operator, Signal, StateVisitor};
use crate::plan::Step;
use crate::{Collector, Context, Data, Key, Result, Source, Stream, Timestamp};

const FAILED_REFRESHES: &str = "failed_refreshes";
/// How long a task that waits for its first table goes without noticing a cancellation.
const LONGEST_SLEEP: Duration = Duration::from_millis(100);

/// The records of a bounded source, each found by a key. See [`Stream::lookup`].
#[derive(Clone)]
pub struct LookupTable<S, F> {
    source: S,
    key_of_row: F,
    refresh: Option<Duration>,
}

impl<S: Source, K: Key + Debug, F: Fn(&S::Record) -> K> LookupTable<S, F> {
    /// A table of the records of `source`. It cannot be loaded if two different rows have one `key`.
    pub fn new(source: S, key: F) -> Self {
        Self { source, key_of_row: key, refresh: None }
    }

    /// Loads the table again, `interval` after the end of each load.
    ///
    /// Records go on with the old table until the new one is whole. If a refresh fails, the task
    /// logs the cause, counts it as `failed_refreshes`, and keeps the old table until the next one.
    #[must_use]
    pub fn refresh_every(self, interval: Duration) -> Self {
        Self { refresh: Some(interval), ..self }
    }
}

impl<S, F> Debug for LookupTable<S, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LookupTable").field("refresh", &self.refresh).finish_non_exhaustive()
    }
}

impl<T: Data> Stream<T> {
    /// Calls `combine` with each record and the row of `table` that has the record's `key`, if any.
    ///
    /// Each task loads the whole table before its first record, and holds it in memory. The table is
    /// no part of a checkpoint: a job that restarts loads what the source has then.
    ///
    /// ```
    /// # use yarnflow_dataflow::{LookupTable, Source, Stream};
    /// # fn job(orders: Stream<(u32, i64)>, shops: impl Source<Record = (u32, String)>) {
    /// let shops = LookupTable::new(shops, |(id, _)| *id);
    /// let named = orders.lookup(shops, |(shop, _)| *shop, |(_, cents), shop| {
    ///     (shop.map(|(_, name)| name.clone()), cents)
    /// });
    /// # }
    /// ```
    pub fn lookup<S: Source, K: Key + Debug, U: Data>(
        self,
        mut table: LookupTable<S, impl Fn(&S::Record) -> K + Clone + Send + Sync + 'static>,
        key: impl Fn(&T) -> K + Clone + Send + Sync + 'static,
        mut combine: impl FnMut(T, Option<&S::Record>) -> U + Clone + Send + Sync + 'static,
    ) -> Stream<U> {
        if let Err(error) = table.source.plan(&self.env) {
            self.refuse(error);
        }
        if !table.source.is_bounded() {
            self.refuse(
                "the source of a lookup table must end; to follow its changes, use `refresh_every`",
            );
        }
        if table.refresh.is_some_and(|interval| interval < Duration::from_millis(1)) {
            self.refuse("the interval at which a lookup table is refreshed must be at least 1 ms");
        }
        let look_up = move |record: T, rows: &Rows<K, S::Record>| {
            let row = rows.0.get(&key(&record));
            combine(record, row)
        };
        let mut step = Step::new("lookup", move |context, _| {
            Ok(Lookup {
                table: table.clone(),
                look_up: look_up.clone(),
                context: context.clone(),
                rows: Rows(KeyedMap::default()),
                loading: None,
                refresh_at: None,
                types: PhantomData,
            })
        });
        step.keeps_origin = true;
        self.then(step)
    }
}

struct Rows<K, R>(KeyedMap<K, R>);

impl<K: Key + Debug, R: Data> Rows<K, R> {
    /// A row that merely repeats an earlier one is no error.
    fn insert(&mut self, key: K, row: R) -> Result<()> {
        match self.0.get(&key) {
            None => _ = self.0.insert(key, row),
            Some(earlier) if to_stored(earlier)? == to_stored(&row)? => {}
            Some(_) => {
                let message = format!("its table has two different rows for the key {key:?}");
                return Err(Failure::new(FailureKind::Unrecoverable, message).into());
            }
        }
        Ok(())
    }
}

/// The rows count against the worker's memory, but are not stored.
impl<K: Key, R: Data> State for Rows<K, R> {
    fn snapshot(&mut self, _: &str, _: &mut Snapshot<'_>) -> Result<()> {
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.0.bytes()
    }
}

/// A table that is not whole yet.
struct Loading<S: Source, K> {
    load: TableLoad<S>,
    rows: Rows<K, S::Record>,
    next_step: Instant,
}

struct Lookup<T, U, S: Source, K, F, G> {
    table: LookupTable<S, F>,
    look_up: G,
    context: Context,
    rows: Rows<K, S::Record>,
    loading: Option<Loading<S, K>>,
    /// When the next refresh begins. It is `None` during a load.
    refresh_at: Option<Timestamp>,
    types: PhantomData<fn(T) -> U>,
}

impl<T, U, S: Source, K: Key + Debug, F: Fn(&S::Record) -> K, G> Lookup<T, U, S, K, F, G> {
    fn begin_load(&mut self) {
        let (load, rows) =
            (TableLoad::new(self.table.source.clone(), &self.context), Rows(KeyedMap::default()));
        self.loading = Some(Loading { load, rows, next_step: Instant::now() });
        self.refresh_at = None;
    }

    /// Takes the next step of the load, if one is due. The load ends with its last step or an error.
    fn go_on_loading(&mut self) -> Result<()> {
        let Some(mut loading) = self.loading.take_if(|it| it.next_step <= Instant::now()) else {
            return Ok(());
        };
        let mut read = Vec::new();
        let outcome = loading.load.step(&mut read).and_then(|pause| {
            let mut add = |row| loading.rows.insert((self.table.key_of_row)(&row), row);
            read.into_iter().try_for_each(&mut add).map(|()| pause)
        });
        if let Ok(Some(pause)) = outcome {
            self.loading = Some(Loading { next_step: Instant::now() + pause, ..loading });
            return Ok(());
        }
        self.refresh_at = self.table.refresh.map(|interval| self.context.now() + interval);
        outcome.map(|_| self.rows = loading.rows)
    }
}

impl<T: Data, U: Data, S: Source, K: Key + Debug, F, G> Operator for Lookup<T, U, S, K, F, G>
where
    F: Fn(&S::Record) -> K + 'static,
    G: FnMut(T, &Rows<K, S::Record>) -> U + 'static,
{
    type In = T;
    type Out = U;

    fn start(&mut self, _: &mut Collector<U>) -> Result<()> {
        self.begin_load();
        while let Some(Loading { next_step, .. }) = &self.loading {
            thread::sleep(next_step.saturating_duration_since(Instant::now()).min(LONGEST_SLEEP));
            self.context.check_canceled()?;
            self.go_on_loading()?;
        }
        Ok(())
    }

    fn process(&mut self, batch: &mut Batch<T>, out: &mut Collector<U>) -> Result<()> {
        out.flat_map(batch, &mut |record| Ok(Some((self.look_up)(record, &self.rows))))
    }

    fn signal(&mut self, signal: Signal, out: &mut Collector<U>) -> Result<()> {
        out.signal(signal)
    }

    fn poll(&mut self, _: &mut Collector<U>) -> Result<Activity> {
        if self.refresh_at.is_some_and(|due| due <= self.context.now()) {
            self.begin_load();
        }
        if let Err(error) = self.go_on_loading() {
            self.context.check_canceled()?;
            self.context.counter(FAILED_REFRESHES).add(1);
            let (operator, cause) = (&self.context.operator, describe(&*error));
            tracing::warn!("`{operator}` keeps its old table, since a refresh has failed: {cause}");
        }
        Ok(match &self.loading {
            Some(loading) if loading.next_step <= Instant::now() => Activity::Busy,
            Some(loading) => Activity::Until(loading.next_step),
            None => self.context.wake_at(self.refresh_at),
        })
    }

    fn states(&mut self, visit: &mut StateVisitor<'_>) {
        visit("table", &mut self.rows);
        if let Some(loading) = &mut self.loading {
            visit("next table", &mut loading.rows);
        }
    }
}
