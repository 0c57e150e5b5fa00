//! How often to ask again.

use std::time::Duration;

use tokio::time::Instant;

/// How long a wait outlasts silence from both YARN and the job. Hadoop's own clients take as long.
pub(crate) const CONTACT_TIMEOUT: Duration = Duration::from_secs(15 * 60);

/// Pauses that grow with the time already waited, so that polling makes any wait a few percent
/// longer, and a job that runs for months costs its ResourceManager next to nothing.
pub(crate) struct Pace {
    since: Instant,
    shortest: Duration,
}

impl Pace {
    const SHARE: u32 = 50;
    const LONGEST: Duration = Duration::from_secs(10);

    /// For a service on the network.
    pub(crate) fn remote() -> Self {
        Self { since: Instant::now(), shortest: Duration::from_millis(15) }
    }

    /// For a file or a process on this machine.
    pub(crate) fn local() -> Self {
        Self { since: Instant::now(), shortest: Duration::from_millis(1) }
    }

    pub(crate) fn waited(&self) -> Duration {
        self.since.elapsed()
    }

    pub(crate) fn pause(&self) -> Duration {
        (self.waited() / Self::SHARE).clamp(self.shortest, Self::LONGEST)
    }

    pub(crate) async fn sleep(&self) {
        tokio::time::sleep(self.pause()).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn pauses_start_short_and_stop_growing() {
        let pace = Pace::remote();
        assert_eq!(pace.pause(), Duration::from_millis(15));
        tokio::time::advance(Duration::from_secs(50)).await;
        assert_eq!(pace.pause(), Duration::from_secs(1));
        tokio::time::advance(Duration::from_secs(90 * 86_400)).await;
        assert_eq!(pace.pause(), Pace::LONGEST);
    }
}
