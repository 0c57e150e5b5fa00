//! Counts words: the first example.

use std::process::ExitCode;

use clap::Parser;
use yarnflow::prelude::*;

const BUNDLED_TEXT: &str = "\
a job is a program
a program is a file
ship the file and the job runs";

/// Counts the words of a text, and gives a `word<TAB>count` line for each.
#[derive(Parser)]
struct Args {
    /// A file, a directory or a glob of UTF-8 text. Without it, a small bundled text is counted.
    #[arg(long, value_name = "PATH")]
    input: Option<String>,
    /// The directory for the counts. Without it, they are printed.
    #[arg(long, value_name = "DIR")]
    output: Option<String>,
}

fn main() -> ExitCode {
    yarnflow::main(|env, args: Args| {
        let lines = match args.input {
            Some(path) => env.read_text(path),
            None => env.iter(BUNDLED_TEXT.lines().map(String::from)),
        };
        let counts = lines
            .flat_map_into(|line, words| {
                words.extend(line.split_ascii_whitespace().map(Text::from));
                Ok(())
            })
            .key_by(|word| word)
            .at_end()
            .count()
            .map(|(word, count)| format!("{word}\t{count}"));
        match args.output {
            Some(directory) => counts.write_lines(directory),
            None => counts.print(),
        };
        Ok(())
    })
}
