//! Submitting a job and seeing it end, on this machine and on YARN.

mod containers;
mod endings;
mod engine;
mod queues;
mod refusals;
mod wordcount;
