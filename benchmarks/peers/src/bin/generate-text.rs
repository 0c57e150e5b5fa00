//! `generate-text DIR BYTES` writes W1's input, the same on every run: lines of 12 words, drawn
//! by Zipf's law (exponent 1) from 100,000 words of 2 to 12 letters, in one file for each reader.

use std::collections::HashSet;
use std::path::Path;
use std::{env, fs};

use anyhow::{Context, Result, bail};
use peers::part_path;
use yarnflow_workloads::{PARALLELISM, splitmix64};

const VOCABULARY: usize = 100_000;
const WORDS_PER_LINE: usize = 12;

fn main() -> Result<()> {
    let [directory, bytes] = &env::args().skip(1).collect::<Vec<_>>()[..] else {
        bail!("the arguments are `DIR BYTES`");
    };
    let bytes: usize = bytes.parse().context("BYTES")?;
    let mut random = Random(42 << 32);
    let vocabulary = Vocabulary::new(&mut random);
    fs::create_dir_all(directory)?;
    for part in 0..PARALLELISM {
        let mut text = Vec::new();
        while text.len() < bytes / PARALLELISM {
            for position in 1..=WORDS_PER_LINE {
                text.extend(vocabulary.draw(&mut random));
                text.push(if position == WORDS_PER_LINE { b'\n' } else { b' ' });
            }
        }
        fs::write(part_path(Path::new(directory), part), text)?;
    }
    Ok(())
}

struct Random(u64);

impl Random {
    fn next(&mut self) -> u64 {
        self.0 += 1;
        splitmix64(self.0)
    }

    fn fraction(&mut self) -> f64 {
        (self.next() >> 11) as f64 / (1u64 << 53) as f64
    }
}

struct Vocabulary {
    words: Vec<Vec<u8>>,
    cumulative_weights: Vec<f64>,
}

impl Vocabulary {
    fn new(random: &mut Random) -> Self {
        let (mut seen, mut words) = (HashSet::new(), Vec::new());
        let (mut total, mut cumulative_weights) = (0.0, Vec::new());
        while words.len() < VOCABULARY {
            let length = 2 + random.next() % 11;
            let word: Vec<u8> = (0..length).map(|_| b'a' + (random.next() % 26) as u8).collect();
            if seen.insert(word.clone()) {
                words.push(word);
                total += 1.0 / words.len() as f64;
                cumulative_weights.push(total);
            }
        }
        Self { words, cumulative_weights }
    }

    fn draw(&self, random: &mut Random) -> &[u8] {
        let point = random.fraction() * self.cumulative_weights[VOCABULARY - 1];
        &self.words[self.cumulative_weights.partition_point(|&weight| weight < point)]
    }
}
