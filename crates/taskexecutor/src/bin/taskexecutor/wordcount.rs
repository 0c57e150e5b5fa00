//! The named job `wordcount`.

use std::ffi::OsString;

use clap::Parser;
use yarnflow_connectors::{ReadText, WriteLines};
use yarnflow_dataflow::{Aggregations, Environment, Result, Text};

/// Counts the words of a text, and writes a `word<TAB>count` line for each.
#[derive(Parser)]
#[command(name = "wordcount", no_binary_name = true)]
struct Args {
    /// A file, a directory or a glob.
    #[arg(long, value_name = "PATH")]
    input: String,
    /// The directory for the counts.
    #[arg(long, value_name = "DIR")]
    output: String,
}

pub(crate) fn job(env: &Environment, args: &[OsString]) -> Result<()> {
    let Args { input, output } = Args::try_parse_from(args)?;
    let words = env.read_text(input).flat_map_into(|line, words| {
        words.extend(line.split_ascii_whitespace().map(Text::from));
        Ok(())
    });
    let counts = words.key_by(|word| word).at_end().count();
    counts.map(|(word, count)| format!("{word}\t{count}")).write_lines(output);
    Ok(())
}
