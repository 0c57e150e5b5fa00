//! Jobs that want more memory than they have.

use std::hint::black_box;
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use clap::Parser;
use yarnflow::prelude::*;
use yarnflow::{Jobs, NoArgs, Result};

pub(crate) fn add(jobs: Jobs) -> Jobs {
    jobs.job("hoard", hoard).job("leak", leak).job("reserve", reserve)
}

#[derive(Parser)]
struct Hoard {
    /// Blocks the flow until this file exists.
    #[arg(long)]
    gate: Option<PathBuf>,
}

/// Keeps every record, behind another operator whose state stays small.
fn hoard(env: &Environment, Hoard { gate }: Hoard) -> Result<()> {
    let wait = move |_: &(u64, String)| {
        for seconds in (0..).take_while(|_| gate.as_ref().is_some_and(|gate| !gate.exists())) {
            println!("blocked for {seconds} s");
            thread::sleep(Duration::from_secs(1));
        }
        true
    };
    env.source(Sequence::endless())
        .key_by_value(|n| n % 100)
        .running()
        .fold(0, |last, n| *last = *n)
        .name("modest")
        .map(|(_, n)| (n, "x".repeat(4000)))
        .rebalance()
        .filter(wait)
        .key_by(|(n, _)| n)
        .running()
        .fold(String::new(), |kept, (_, text)| kept.push_str(text))
        .name("hoarder")
        .map(|(n, _)| n)
        .filter(|_| false)
        .print();
    Ok(())
}

/// Fills memory that is no state, in a call that never returns.
fn leak(env: &Environment, _: NoArgs) -> Result<()> {
    let leak = |_: &u64| {
        loop {
            black_box(vec![1_u8; 1 << 20].leak());
            thread::sleep(Duration::from_millis(10));
        }
    };
    env.source(Sequence::endless()).filter(leak).print();
    Ok(())
}

/// Takes virtual memory and never touches it, which only YARN objects to.
fn reserve(env: &Environment, _: NoArgs) -> Result<()> {
    let reserve =
        |&n: &u64| n == 0 && black_box(Vec::<u8>::with_capacity(3 << 30)).leak().len() > 1;
    env.source(Sequence::endless().per_second(10)).filter(reserve).print();
    Ok(())
}
