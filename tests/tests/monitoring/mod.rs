//! Looking at a job on YARN: its REST routes, its page, its metrics and its logs.

mod browser;
mod diagnosis;
mod flink;
mod job;
mod logs;
mod page;
mod single_container;
