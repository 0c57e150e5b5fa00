//! Pushes fresh HDFS tokens to a job that has no keytab of its own.

use std::time::Duration;

use http::Method;
use serde::de::IgnoredAny;
use tokio::time::{Instant, sleep};
use yarnflow_yarn::YarnApplication;

use super::yarn_error::in_yarn;
use crate::access::{Access, Call, decode};
use crate::error::{Error, Result};
use crate::pace::CONTACT_TIMEOUT;

/// How often YARN is asked whether the job has a new master.
const POLL_INTERVAL: Duration = Duration::from_secs(5);
/// The master answers only when it has put the tokens on HDFS.
const PUSH_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) async fn keep_fresh(application: &YarnApplication, access: &Access) -> Result<()> {
    let mut pushed = None;
    let mut last_until: Option<Instant> = None;
    let mut last_success = Instant::now();
    loop {
        let round = async {
            let report = application.report().await.map_err(in_yarn("cannot find the master"))?;
            let is_served = pushed
                .is_some_and(|(attempt, due)| attempt == report.attempt && Instant::now() < due);
            if let Some(address) = report.master.filter(|_| !is_served) {
                let tokens = application.sealed_tokens().await;
                let Some(tokens) = tokens.map_err(in_yarn("cannot get fresh tokens"))? else {
                    return Ok(true);
                };
                let due = Instant::now() + tokens.refresh_in;
                let end = Instant::now() + tokens.remaining;
                let (address, path) =
                    (address.to_string(), format!("/v1/jobs/{}/tokens", access.job));
                let call =
                    Call { method: Method::PUT, path, body: tokens.bytes, timeout: PUSH_TIMEOUT };
                decode::<IgnoredAny>(&address, access.send(&address, call).await?)?;
                pushed = Some((report.attempt, due));
                last_until = Some(end);
            }
            Ok::<_, Error>(report.state.is_terminal())
        };
        match round.await {
            Ok(true) => return Ok(()),
            Ok(false) => last_success = Instant::now(),
            Err(error) if error.is_retryable() && last_success.elapsed() < CONTACT_TIMEOUT => {}
            // A KDC or a NameNode that refuses now may be back before the job's tokens end.
            Err(error) if last_until.is_some_and(|end| Instant::now() < end) => {
                tracing::warn!("cannot push fresh tokens yet: {error:#}");
            }
            Err(error) => return Err(error),
        }
        sleep(POLL_INTERVAL).await;
    }
}
