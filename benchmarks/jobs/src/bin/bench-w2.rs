//! W2: the count and the highest price of each auction's bids, in tumbling windows.

use std::process::ExitCode;
use std::time::Duration;

use yarnflow::prelude::*;
use yarnflow_benchmarks::Digest;
use yarnflow_workloads::{Bid, Bidding, WINDOW_MS};

#[derive(clap::Parser)]
struct Args {
    #[arg(long)]
    events: u64,
}

fn main() -> ExitCode {
    yarnflow::main(|env, args: Args| {
        env.source(Sequence::new(0..args.events))
            .map(Bid::nth)
            .event_time(|bid| bid.time as i64, Watermarks::ascending())
            .key_by(|bid| &bid.auction)
            .window(Windows::tumbling(Duration::from_millis(WINDOW_MS)))
            .aggregate((aggregate::count(), aggregate::max(|bid: &Bid| bid.price)))
            .sink(Digest::new(
                |sum, (window, auction, (count, max)): (Window, u64, (u64, u64))| {
                    sum.window(window.start.as_millis() as u64, auction, Bidding { count, max });
                },
            ));
        Ok(())
    })
}
