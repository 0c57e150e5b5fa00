//! Holds the manual's shell examples to the command line.

use std::ffi::OsString;
use std::fs;
use std::path::Path;

use yarnflow_client::Client;

use crate::arguments;

/// The words of each `yarnflow` command in a page's shell examples, without its redirections.
fn commands_in(page: &str) -> Vec<Vec<String>> {
    let page = page.replace("\\\n", " ").replace("$APP", "application_1700000000000_0042");
    let blocks = page.split("```sh\n").skip(1).map(|block| block.split_once("```").unwrap().0);
    let lines = blocks.flat_map(str::lines).filter(|line| line.starts_with("yarnflow "));
    let words = |line| shlex::split(line).unwrap().into_iter().take_while(|word| word != ">");
    lines.map(|line| words(line).collect()).collect()
}

#[test]
fn every_command_of_the_manual_parses_and_has_valid_settings() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let docs = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs
        .chain([root.join("README.md")])
        .filter(|path| path.extension().is_some_and(|it| it == "md"));
    let commands = pages.flat_map(|page| commands_in(&fs::read_to_string(page).unwrap()));
    let commands = Vec::from_iter(commands);
    assert!(commands.len() > 30, "{commands:?}");
    for words in commands {
        if let Err(error) = arguments::of_command(words.iter().map(OsString::from).collect()) {
            panic!("{words:?}: {error}");
        }
        for (key, value) in words.iter().filter_map(|word| {
            word.strip_prefix("-D")?.split_once('=').filter(|it| !it.1.starts_with('$'))
        }) {
            if let Err(error) = Client::builder().set(key, value).build() {
                panic!("{words:?}: {error}");
            }
        }
    }
}
