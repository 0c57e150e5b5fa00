//! The `yarnflow` command and the client crate, as a platform team uses them.

mod configuration;
mod detached;
mod embedding;
mod full;
mod inspection;
mod support;
mod upgrade;
