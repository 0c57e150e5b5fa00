//! Jobs that show what a submission brought about.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::{env, fs};

use clap::Parser;
use yarnflow::prelude::*;
use yarnflow::{Jobs, NoArgs, Result};

pub(crate) fn add(jobs: Jobs) -> Jobs {
    jobs.job("endless", endless)
        .job("echo", echo)
        .job("fail", fail)
        .job("shapes", shapes)
        .job("count-for-ever", count_for_ever)
}

/// Runs until it is cancelled, at almost no cost.
fn endless(env: &Environment, _: NoArgs) -> Result<()> {
    env.source(Sequence::endless().per_second(10)).rebalance().filter(|_| false).print();
    Ok(())
}

#[derive(Parser)]
struct Echo {
    output: String,
    argument: OsString,
}

/// Writes what a worker finds: its argument, the variable `VALUE` and the file `shipped.txt`.
fn echo(env: &Environment, Echo { output, argument }: Echo) -> Result<()> {
    env.iter([()])
        .try_flat_map(move |()| -> Result<_> {
            Ok([
                format!("argument {}", argument.as_bytes().escape_ascii()),
                format!("file {}", fs::read("shipped.txt")?.escape_ascii()),
                format!("variable {}", env::var("VALUE")?.as_bytes().escape_ascii()),
            ])
        })
        .write_lines(output);
    Ok(())
}

#[derive(Parser)]
struct Fail {
    output: String,
    #[arg(long)]
    panic: bool,
}

/// Fails at one record, after others have reached the sink.
fn fail(env: &Environment, Fail { output, panic }: Fail) -> Result<()> {
    env.source(Sequence::new(0..100_000))
        .try_map(move |n| match n {
            77_777 if panic => panic!("{n} is unlucky"),
            77_777 => Err(format!("{n} is unlucky")),
            _ => Ok(n),
        })
        .name("superstition")
        .rebalance()
        .write_lines(output);
    Ok(())
}

#[derive(Parser)]
struct Output {
    output: String,
}

/// Sums 0..1000 by parity twice over: once rebalanced, and once broadcast to three tasks.
fn shapes(env: &Environment, Output { output }: Output) -> Result<()> {
    let numbers = env.source(Sequence::new(0..1000));
    let once = numbers.clone().rebalance().map(|n| ("once".to_owned(), n));
    let thrice = numbers.broadcast().map(|n| ("thrice".to_owned(), n)).parallelism(3);
    once.union(thrice)
        .key_by_value(|(way, n)| (way.clone(), n % 2))
        .at_end()
        .sum(|(_, n)| *n)
        .slot_sharing_group("sums")
        .map(|((way, parity), sum)| format!("{way} {parity} {sum}"))
        .write_lines(output);
    Ok(())
}

/// Asks for a final count of what never ends.
fn count_for_ever(env: &Environment, _: NoArgs) -> Result<()> {
    env.source(Sequence::endless()).key_by(|n| n).at_end().count().map(|(n, _)| n).print();
    Ok(())
}
