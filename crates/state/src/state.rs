//! The interface through which a task reaches any state of its operators.

use std::sync::Arc;

use crate::{Data, Result, Snapshot, size_of_record};

/// A state that can grow. An operator lists each once, and its task stores and measures them.
pub trait State {
    /// Adds the state to `snapshot`. The task waits for this, so large state is only frozen here.
    fn snapshot(&mut self, name: &str, snapshot: &mut Snapshot<'_>) -> Result<()>;

    /// About how much memory the state takes.
    fn bytes(&self) -> usize;
}

/// Broadcast state. A snapshot shares the value, so change it through [`Arc::make_mut`].
impl<V: Data> State for Arc<V> {
    fn snapshot(&mut self, name: &str, snapshot: &mut Snapshot<'_>) -> Result<()> {
        snapshot.broadcast(name, self.clone());
        Ok(())
    }

    fn bytes(&self) -> usize {
        size_of_record(&**self)
    }
}
