//! Time, state, checkpoints and savepoints, through the built executables.
mod checkpoints;
mod defaults;
mod examples;
mod failures;
mod on_yarn;
mod savepoints;
mod site;
mod time;
