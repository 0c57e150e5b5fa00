//! W1: a running word count.

use std::process::ExitCode;

use yarnflow::prelude::*;
use yarnflow_benchmarks::Digest;

#[derive(clap::Parser)]
struct Args {
    #[arg(long)]
    input: String,
}

fn main() -> ExitCode {
    yarnflow::main(|env, args: Args| {
        env.read_text(args.input)
            .flat_map_into(|line, words| {
                words.extend(line.split_ascii_whitespace().map(Text::from));
                Ok(())
            })
            .key_by(|word| word)
            .running()
            .count()
            .sink(Digest::new(|sum, (word, count): (Text, u64)| sum.word(word.len(), count)));
        Ok(())
    })
}
