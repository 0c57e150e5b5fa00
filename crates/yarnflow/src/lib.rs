//! Stream and batch jobs in Rust, on Hadoop YARN, with no JVM.
