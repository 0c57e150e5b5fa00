//! The arithmetic of tumbling and sliding windows.
//!
//! Time is cut into *slices* wherever a window starts or ends, so every window is a run of whole
//! slices. There are at most two slices a slide, also where the slide does not divide the size.

use std::iter;
use std::ops::Range;

use super::Window;
use crate::Timestamp;

/// Milliseconds, wide enough that no window of any timestamp overflows.
pub(super) type Millis = i128;

/// A watermark as [`Millis`]. The end of the input closes even windows that reach past it.
pub(super) fn reach(watermark: Timestamp) -> Millis {
    if watermark == Timestamp::MAX { Millis::MAX / 2 } else { watermark.as_millis().into() }
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Grid {
    size: Millis,
    slide: Millis,
    /// Where within a slide windows end.
    cut: Millis,
    offset: Millis,
    lateness: Millis,
}

/// Windows are named by their start.
impl Grid {
    pub(super) fn new(size: i64, slide: i64, offset: i64, lateness: i64) -> Self {
        Self {
            size: size.into(),
            slide: slide.into(),
            cut: (size % slide).into(),
            offset: offset.into(),
            lateness: lateness.into(),
        }
    }

    pub(super) fn shape(self) -> [Millis; 3] {
        [self.size, self.slide, self.offset]
    }

    /// Whether a window's state is one slice that nothing needs once it has fired.
    pub(super) fn is_simple(self) -> bool {
        self.size <= self.slide && self.lateness == 0
    }

    pub(super) fn slice_of(self, time: Millis) -> Range<Millis> {
        let start = self.last_start(time);
        let cut = start + self.cut;
        if time < cut { start..cut } else { cut..start + self.slide }
    }

    /// Whether a slice is in no window, because the slide is longer than the size.
    pub(super) fn is_gap(self, slice: &Range<Millis>) -> bool {
        self.size < self.slide && self.last_start(slice.start) != slice.start
    }

    /// The first time none of whose windows has fired at `watermark`.
    pub(super) fn first_punctual(self, watermark: Millis) -> Millis {
        self.first_open(watermark) - self.slide + self.size
    }

    /// The last window that starts at `time` or before. In a gap, it does not hold `time`.
    fn last_start(self, time: Millis) -> Millis {
        time - (time - self.offset).rem_euclid(self.slide)
    }

    /// The first window that ends after `time`.
    pub(super) fn first_reaching(self, time: Millis) -> Millis {
        self.last_start(time - self.size) + self.slide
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
        window + self.slide
    }

    pub(super) fn span(self, window: Millis) -> Range<Millis> {
        window..window + self.size
    }

    /// Cuts a window into the fewest blocks of 2^k slides that start at a multiple of 2^k slides,
    /// and what is left of a slide.
    pub(super) fn blocks(self, window: Millis) -> impl Iterator<Item = Range<Millis>> {
        let Range { mut start, end } = self.span(window);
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
