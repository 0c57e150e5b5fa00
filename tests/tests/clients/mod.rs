//! What clients can count on while queues are full, replies get lost, and masters and other
//! clients come and go.

mod checks;
mod damage;
mod deadlines;
mod following;
mod gc;
mod keys;
mod listing;
mod planning;
mod promises;
mod relay;
mod repeats;
mod resume;
mod scene;
mod service;
mod signals;
mod upgrades;
mod zookeeper;
