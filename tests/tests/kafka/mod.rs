//! The Kafka source and sink, against a real broker.

mod backlog;
mod identity;
mod on_yarn;
mod prefix;
mod revenue;
mod sales;
mod scene;
mod security;
mod sink;
mod sizes;
mod source;
mod truncation;
