//! Compiles the public API as the manual shows it, so that a changed signature fails here first.

#![allow(dead_code, reason = "most of these functions only have to compile")]
#![allow(clippy::unwrap_used, reason = "tests")]

#[rustfmt::skip]
mod client;
#[rustfmt::skip]
mod jobs;
mod signatures;

use std::fs;
use std::path::Path;

/// rustdoc compiles the examples of this page.
const DOC_TESTED_PAGE: &str = "connectors.md";

fn without_spaces(code: &str) -> String {
    code.split_whitespace().collect()
}

#[test]
fn every_rust_example_of_the_manual_is_compiled() {
    let compiled = without_spaces(concat!(include_str!("client.rs"), include_str!("jobs.rs")));
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let docs = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.chain([root.join("README.md")]).filter(|path| {
        path.extension().is_some_and(|it| it == "md") && !path.ends_with(DOC_TESTED_PAGE)
    });
    let mut examples = 0;
    for page in pages {
        for block in fs::read_to_string(&page).unwrap().split("```rust").skip(1) {
            let (example, _) = block.split_once("```").unwrap();
            let is_compiled = compiled.contains(&without_spaces(example));
            assert!(is_compiled, "copy this from {} into tests/manual:{example}", page.display());
            examples += 1;
        }
    }
    assert!(examples > 0);
}
