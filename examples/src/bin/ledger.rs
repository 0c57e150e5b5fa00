//! Keeps a count per key in state, and writes every step of it, so that a lost or repeated record
//! shows in the output.

use std::process::ExitCode;

use clap::Parser;
use yarnflow::prelude::*;
use yarnflow::process::{KeyContext, Process, ValueState};

const KEYS: u64 = 1000;

/// Emits the numbers below N, and writes `n<TAB>count` for each: how many numbers with the same
/// remainder by 1000 have been seen so far.
#[derive(Parser)]
struct Args {
    /// How many numbers to emit.
    #[arg(long, value_name = "N")]
    count: u64,
    /// How many to emit in a second, in all.
    #[arg(long, value_name = "R")]
    rate: u64,
    /// The directory for the lines.
    #[arg(long, value_name = "DIR")]
    output: String,
}

struct Ledger {
    seen: ValueState<u64>,
}

impl Process<u64, u64> for Ledger {
    type Out = String;

    fn process(
        &mut self,
        n: u64,
        cx: &mut KeyContext<u64>,
        out: &mut Collector<String>,
    ) -> yarnflow::Result<()> {
        let count = self.seen.update(cx, |seen| {
            *seen += 1;
            *seen
        });
        out.emit(format!("{n}\t{count}"));
        Ok(())
    }
}

fn main() -> ExitCode {
    yarnflow::main(|env, args: Args| {
        env.source(Sequence::new(0..args.count).per_second(args.rate))
            .key_by_value(|n| n % KEYS)
            .process(|states| Ok(Ledger { seen: states.value("seen")? }))
            .name("ledger")
            .write_lines(args.output);
        Ok(())
    })
}
