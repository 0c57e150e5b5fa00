//! What clients can count on while queues are full, replies get lost, and masters and other
//! clients come and go.

mod deadlines;
mod following;
mod gc;
mod keys;
mod relay;
mod resume;
mod scene;
mod zookeeper;
