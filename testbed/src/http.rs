//! Blocking requests to the daemons' web ports.

use std::time::Duration;
use std::{panic, thread};

use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, Method, StatusCode};
use serde_json::Value;

const TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Debug, thiserror::Error)]
pub(crate) enum HttpError {
    #[error("the testbed does not answer: {0:?}")]
    Unanswered(#[from] reqwest::Error),
    #[error("{url} answered {status}: {reply}")]
    Refused { url: String, status: StatusCode, reply: String },
    #[error("the testbed's answer is not the JSON that was expected: {0}")]
    Malformed(#[from] serde_json::Error),
}

pub(crate) fn get_json(url: &str) -> Result<Value, HttpError> {
    Ok(serde_json::from_slice(&send(Method::GET, url, Vec::new())?)?)
}

/// Sends from a thread of its own, since a runtime cannot be blocked on inside an async test.
pub(crate) fn send(method: Method, url: &str, body: Vec<u8>) -> Result<Vec<u8>, HttpError> {
    let block = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.expect("the system can start a runtime").block_on(exchange(method, url, body))
    };
    thread::scope(|scope| scope.spawn(block).join()).unwrap_or_else(|p| panic::resume_unwind(p))
}

/// Turns a failed request into a failed test.
#[track_caller]
pub(crate) fn require<T>(result: Result<T, HttpError>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}

async fn exchange(method: Method, url: &str, body: Vec<u8>) -> Result<Vec<u8>, HttpError> {
    let client = Client::builder().no_proxy().timeout(TIMEOUT).build()?;
    // The ResourceManager takes only JSON, and a DataNode ignores the type.
    let request = client.request(method, url).header(CONTENT_TYPE, "application/json");
    let response = request.body(body).send().await?;
    let status = response.status();
    if !status.is_success() {
        let reply = response.text().await?;
        return Err(HttpError::Refused { url: url.to_owned(), status, reply });
    }
    Ok(response.bytes().await?.into())
}
