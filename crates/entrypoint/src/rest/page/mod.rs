//! The page that a person sees who follows YARN's tracking URL.
//!
//! It is one document that holds nothing of the job's. Its script fetches the rest from the REST
//! routes, and puts it into text nodes, so a name or a failure can never become markup.

use axum::http::header;
use axum::response::{Html, IntoResponse};
use axum::routing::get;
use yarnflow_core::TriggerId;

use super::Routes;

const DOCUMENT: &str = include_str!("index.html");
const STYLE: &str = include_str!("style.css");
/// One module. Each file uses only those before it.
const SCRIPT: &str = concat!(
    include_str!("dom.js"),
    include_str!("format.js"),
    include_str!("api.js"),
    include_str!("graph.js"),
    include_str!("panels.js"),
    include_str!("logs.js"),
    include_str!("main.js"),
);

pub(super) fn routes() -> Routes {
    Routes::new().route("/", get(show))
}

async fn show() -> impl IntoResponse {
    let nonce = TriggerId::random();
    let policy = format!(
        "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; \
         connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'"
    );
    let assets = format!(
        r#"<style nonce="{nonce}">{STYLE}</style>
<script type="module" nonce="{nonce}">{SCRIPT}</script>"#
    );
    let document = DOCUMENT.replacen("<!-- assets -->", &assets, 1);
    ([(header::CONTENT_SECURITY_POLICY, policy)], Html(document))
}
