//! Both workloads in plain loops on one thread: the answers that every engine must give.

use std::io::BufRead;
use std::path::Path;

use anyhow::Result;
use peers::{Map, Workload, open_part};
use yarnflow_workloads::{Bid, Bidding, Checksum, PARALLELISM};

fn main() -> Result<()> {
    let answer = match Workload::from_args()? {
        Workload::WordCount(input) => word_count(&input)?,
        Workload::Windows(events) => windows(events),
    };
    println!("{answer}");
    Ok(())
}

fn word_count(input: &Path) -> Result<Checksum> {
    let (mut counts, mut answer) = (Map::<String, u64>::default(), Checksum::default());
    for part in 0..PARALLELISM {
        for line in open_part(input, part)?.lines() {
            for word in line?.split_ascii_whitespace() {
                let count = counts.entry_ref(word).or_default();
                *count += 1;
                answer.word(word.len(), *count);
            }
        }
    }
    Ok(answer)
}

fn windows(events: u64) -> Checksum {
    let (mut auctions, mut answer) = (Map::<u64, Bidding>::default(), Checksum::default());
    let mut bids = (0..events).map(Bid::nth).peekable();
    while let Some(start) = bids.peek().map(Bid::window) {
        while let Some(bid) = bids.next_if(|bid| bid.window() == start) {
            auctions.entry(bid.auction).or_default().add(bid.price);
        }
        auctions.drain().for_each(|(auction, bidding)| answer.window(start, auction, bidding));
    }
    answer
}
