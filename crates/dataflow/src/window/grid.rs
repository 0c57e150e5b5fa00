//! The arithmetic of tumbling, sliding and calendar windows.
//!
//! Time is cut into *slices* wherever a window starts or ends, so every window is a run of whole
//! slices. There are at most two slices a slide, also where the slide does not divide the size.

use std::iter;
use std::ops::Range;
use std::sync::Arc;

use yarnflow_state::{Restore, Snapshot};

use super::calendar::Calendar;
use super::{Window, stored_shape};
use crate::{Result, Timestamp};

/// The state that names the period and the zone of calendar windows.
const CALENDAR: &str = "calendar";

/// Milliseconds, wide enough that no window of any timestamp overflows.
pub(super) type Millis = i128;

/// A watermark as [`Millis`]. The end of the input closes even windows that reach past it.
pub(super) fn reach(watermark: Timestamp) -> Millis {
    if watermark == Timestamp::MAX { Millis::MAX / 2 } else { watermark.as_millis().into() }
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Grid {
    cuts: Cuts,
    lateness: Millis,
}

/// Where windows start and end.
#[derive(Debug, Clone, Copy)]
pub(super) enum Cuts {
    Even(Even),
    /// Each window is one slice.
    Calendar(Calendar),
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Even {
    size: Millis,
    slide: Millis,
    /// Where within a slide windows end.
    cut: Millis,
    offset: Millis,
}

/// Windows are named by their start.
impl Grid {
    pub(super) fn new(cuts: Cuts, lateness: i64) -> Self {
        Self { cuts, lateness: lateness.into() }
    }

    fn shape(self) -> ([Millis; 3], Option<String>) {
        match self.cuts {
            Cuts::Even(even) => ([even.size, even.slide, even.offset], None),
            Cuts::Calendar(calendar) => ([0, 0, calendar.offset], Some(calendar.to_string())),
        }
    }

    pub(super) fn store_shape(self, snapshot: &mut Snapshot<'_>) {
        let (lengths, calendar) = self.shape();
        stored_shape::store(snapshot, lengths);
        if let Some(calendar) = calendar {
            snapshot.broadcast(CALENDAR, Arc::new(calendar));
        }
    }

    /// Fails if the state is that of other windows. Call it before any other state is claimed.
    pub(super) fn check_shape(self, restore: &mut Restore) -> Result<()> {
        let ((lengths, calendar), is_fresh) = (self.shape(), restore.is_empty());
        let stored = restore.broadcast::<String>(CALENDAR)?;
        if stored != calendar && !is_fresh {
            let [from, to] = [stored, calendar].map(|it| it.unwrap_or("a fixed size".into()));
            let reason = format!("the windows have changed, from {from} to {to}");
            return Err(Restore::refusal(CALENDAR, reason));
        }
        stored_shape::check(restore, lengths)
    }

    /// The slice that was stored as `stored`. A later build may have other rules for a zone.
    pub(super) fn stored_slice(self, stored: Window) -> Result<Range<Millis>> {
        let slice = self.slice_of(stored.start.as_millis().into());
        if matches!(self.cuts, Cuts::Calendar(_)) && clamp(&slice) != stored {
            let Window { start, end } = stored;
            let reason = format!(
                "the zone's rules have changed for the window from {start} to {end}; \
                 let the earlier build run until that window has fired"
            );
            return Err(Restore::refusal(CALENDAR, reason));
        }
        Ok(slice)
    }

    /// Whether a window's state is one slice that nothing needs once it has fired.
    pub(super) fn is_simple(self) -> bool {
        self.lateness == 0 && !matches!(self.cuts, Cuts::Even(even) if even.size > even.slide)
    }

    pub(super) fn slice_of(self, time: Millis) -> Range<Millis> {
        match self.cuts {
            Cuts::Even(even) => even.slice_of(time),
            Cuts::Calendar(calendar) => calendar.span_of(time),
        }
    }

    /// Whether a slice is in no window, because the slide is longer than the size.
    pub(super) fn is_gap(self, slice: &Range<Millis>) -> bool {
        let Cuts::Even(even) = self.cuts else { return false };
        even.size < even.slide && even.last_start(slice.start) != slice.start
    }

    /// The first time none of whose windows has fired at `watermark`.
    pub(super) fn first_punctual(self, watermark: Millis) -> Millis {
        match self.cuts {
            Cuts::Even(even) => self.first_open(watermark) - even.slide + even.size,
            Cuts::Calendar(_) => self.first_open(watermark),
        }
    }

    /// The first window that ends after `time`.
    pub(super) fn first_reaching(self, time: Millis) -> Millis {
        match self.cuts {
            Cuts::Even(even) => even.last_start(time - even.size) + even.slide,
            Cuts::Calendar(calendar) => calendar.span_of(time).start,
        }
    }

    /// The first window that has not fired at `watermark`.
    pub(super) fn first_open(self, watermark: Millis) -> Millis {
        self.first_reaching(watermark + 1)
    }

    /// The first window that still takes records at `watermark`.
    pub(super) fn first_kept(self, watermark: Millis) -> Millis {
        self.first_open(watermark - self.lateness)
    }

    /// Whether a record that no window took is late, and not merely in a gap.
    pub(super) fn is_late(self, time: Millis, watermark: Millis) -> bool {
        time + self.lateness <= watermark
    }

    pub(super) fn next(self, window: Millis) -> Millis {
        match self.cuts {
            Cuts::Even(even) => window + even.slide,
            Cuts::Calendar(calendar) => calendar.span_of(window).end,
        }
    }

    pub(super) fn span(self, window: Millis) -> Range<Millis> {
        match self.cuts {
            Cuts::Even(even) => window..window + even.size,
            Cuts::Calendar(calendar) => calendar.span_of(window),
        }
    }

    /// The arithmetic of windows that may have many slices.
    pub(super) fn even(self) -> Option<Even> {
        let Cuts::Even(even) = self.cuts else { return None };
        Some(even)
    }
}

impl Even {
    pub(super) fn new(size: i64, slide: i64, offset: i64) -> Self {
        // Planning refuses a slide of 0, once the whole job is known.
        let cut = size.checked_rem(slide).unwrap_or_default().into();
        Self { size: size.into(), slide: slide.into(), cut, offset: offset.into() }
    }

    fn slice_of(self, time: Millis) -> Range<Millis> {
        let start = self.last_start(time);
        let cut = start + self.cut;
        if time < cut { start..cut } else { cut..start + self.slide }
    }

    /// The last window that starts at `time` or before. In a gap, it does not hold `time`.
    fn last_start(self, time: Millis) -> Millis {
        time - (time - self.offset).rem_euclid(self.slide)
    }

    /// Cuts a window into the fewest blocks of 2^k slides that start at a multiple of 2^k slides,
    /// and what is left of a slide.
    pub(super) fn blocks(self, window: Millis) -> impl Iterator<Item = Range<Millis>> {
        let (mut start, end) = (window, window + self.size);
        let mut position = (start - self.offset) / self.slide;
        let mut slides_left = self.size / self.slide;
        iter::from_fn(move || {
            let slides = 1 << position.trailing_zeros().min(slides_left.max(1).ilog2());
            let block = start..end.min(start + slides * self.slide);
            (start, position, slides_left) = (block.end, position + slides, slides_left - slides);
            (!block.is_empty()).then_some(block)
        })
    }
}

/// The part of `span` that timestamps can express.
pub(super) fn clamp(span: &Range<Millis>) -> Window {
    let clamp = |time: Millis| Timestamp::from(time.clamp(i64::MIN.into(), i64::MAX.into()) as i64);
    Window { start: clamp(span.start), end: clamp(span.end) }
}
