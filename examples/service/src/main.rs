//! An HTTP service that runs the named jobs of a `taskexecutor` for several tenants.
//! An executable with one job, such as the `ledger` example, serves too.
//!
//! ```text
//! echo '[{"user": "ann", "token": "…"}]' > tenants.json
//! job-service --taskexecutor target/release/ledger --tenants tenants.json --journal /var/lib/jobs \
//!     -D execution.checkpointing.savepoint-dir=hdfs:///savepoints
//!
//! alias call='curl --header @authorization.txt'
//! call localhost:8080/jobs/ledger -X PUT --json '{"request_id": "r1", "name": "ledger",
//!     "args": ["--count=1000000", "--rate=10", "--output=hdfs:///user/ann/ledger"]}'
//! call localhost:8080/jobs/ledger
//! call localhost:8080/jobs/ledger/upgrade --json '{"parallelism": 4}'
//! call localhost:8080/jobs/ledger/stop -X POST
//! call localhost:8080/jobs/ledger -X DELETE
//! ```
//!
//! The cluster knows each job by its tenant and its key, so the service stores only the operations
//! that are under way. Each can be repeated, and is after a crash. It speaks plain HTTP, so it listens
//! on loopback only: put a proxy with TLS before it.

mod journal;
mod operation;
mod routes;
mod tenant;
#[cfg(test)]
mod tests;

use std::error::Error;
use std::fs;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;

use clap::Parser;
use serde::Deserialize;
use tokio::net::TcpListener;
use yarnflow_client::Client;

use crate::journal::Journal;
use crate::tenant::Tenant;

#[derive(Parser)]
struct Args {
    /// The executable that holds the jobs. The stock `entrypoint` must be beside it.
    #[arg(long)]
    taskexecutor: PathBuf,
    /// A JSON list with the Hadoop `user` and the `token` of each tenant.
    #[arg(long)]
    tenants: PathBuf,
    /// A directory for the operations that are under way.
    #[arg(long)]
    journal: PathBuf,
    /// The port. 0 takes any free one.
    #[arg(long, default_value_t = 8080)]
    port: u16,
    /// A setting for every job. Tenants choose none, since a setting can name the service's files.
    #[arg(short = 'D', value_name = "KEY=VALUE")]
    settings: Vec<String>,
}

#[derive(Deserialize)]
struct Account {
    user: String,
    token: String,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let args = Args::parse();
    let mut builder = Client::builder().set("execution.target", "yarn-per-job");
    for setting in &args.settings {
        let (key, value) = setting.split_once('=').ok_or("-D takes KEY=VALUE")?;
        builder = builder.set(key, value);
    }
    let mut tenants = Vec::new();
    for Account { user, token } in serde_json::from_slice::<Vec<_>>(&fs::read(&args.tenants)?)? {
        let (client, journal) =
            (builder.clone().user(&user).build()?, Journal::open(args.journal.join(&user))?);
        let tenant = Arc::new(Tenant::new(user, token, client, args.taskexecutor.clone(), journal));
        tenant.recover()?;
        tenants.push(tenant);
    }

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, args.port)).await?;
    println!("Listening on http://{}", listener.local_addr()?);
    let interrupted = async { drop(tokio::signal::ctrl_c().await) };
    // Jobs run on, and the next start goes on with whatever is in the journal.
    Ok(axum::serve(listener, routes::router(tenants)).with_graceful_shutdown(interrupted).await?)
}
