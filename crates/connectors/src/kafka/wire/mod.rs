//! Our own requests to the transaction coordinators.
//!
//! librdkafka can neither commit a transaction that another process began, nor list the open ones.
//! These connections take their TLS and SASL from the same properties as its own.

mod connection;
mod sasl;
#[cfg(feature = "kafka-tls")]
mod scram;
#[cfg(feature = "kafka-tls")]
mod tls;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::time::{Duration, Instant};
use std::{io, thread};

use backon::{BackoffBuilder, ExponentialBuilder};
use kafka_protocol::ResponseError;
use kafka_protocol::error::ParseResponseErrorCode;
use kafka_protocol::messages::{
    DescribeTransactionsRequest, EndTxnRequest, FindCoordinatorRequest, InitProducerIdRequest,
    ListTransactionsRequest, MetadataRequest, TransactionalId,
};
use kafka_protocol::protocol::{Request, StrBytes};
use serde::{Deserialize, Serialize};
use yarnflow_dataflow::{Context, Result, Timestamp};

use self::connection::Connection;
use super::{Kafka, unrecoverable};

/// For how long a request is tried again.
const RETRY_TIMEOUT: Duration = Duration::from_secs(120);
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(20))
    .with_max_delay(Duration::from_secs(1))
    .without_max_times();
const OPEN: &str = "Ongoing";
const TRANSACTION_COORDINATOR: i8 = 1;

/// What it takes to commit a transaction. Checkpoints store it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Transaction {
    pub(super) id: String,
    producer: i64,
    epoch: i16,
}

/// What came of a commit.
pub(super) enum Outcome {
    /// Now, or earlier.
    Committed,
    Refused(ResponseError),
}

/// Why one try failed.
#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("{address}: {source}")]
    Connection { address: String, source: io::Error },
    #[error("the broker answered {0}")]
    Answer(#[from] ResponseError),
    /// The settings do not fit the broker.
    #[error("{0}")]
    Unfit(String),
}

/// A client of a cluster's transaction coordinators.
pub(super) struct Coordinators {
    kafka: Kafka,
    context: Context,
    connections: HashMap<String, Connection>,
}

impl Coordinators {
    pub(super) fn new(kafka: &Kafka, context: &Context) -> Self {
        Self { kafka: kafka.clone(), context: context.clone(), connections: HashMap::new() }
    }

    /// The transaction that is open under `id`, if there is one, and when it began.
    pub(super) fn open_transaction(
        &mut self,
        id: &str,
    ) -> Result<Option<(Transaction, Timestamp)>> {
        let request = DescribeTransactionsRequest::default().with_transactional_ids(vec![name(id)]);
        self.retry(&format!("look up the transaction {id}"), |this| {
            let mut states = this.ask_coordinator(id, &request, 0)?.transaction_states;
            let state = states.pop().ok_or(ResponseError::UnknownServerError)?;
            if state.error_code.err() != Some(ResponseError::TransactionalIdNotFound) {
                check(state.error_code)?;
            }
            let (producer, epoch) = (state.producer_id.0, state.producer_epoch);
            let transaction = Transaction { id: id.to_owned(), producer, epoch };
            let began = Timestamp::from_millis(state.transaction_start_time_ms);
            Ok((state.transaction_state.as_str() == OPEN).then_some((transaction, began)))
        })
    }

    /// The ids of all open transactions that this user may see.
    pub(super) fn open_ids(&mut self) -> Result<Vec<String>> {
        let request = ListTransactionsRequest::default().with_state_filters(vec![OPEN.into()]);
        self.retry("list the open transactions", |this| {
            let no_topics = MetadataRequest::default().with_topics(Some(Vec::new()));
            let mut ids = Vec::new();
            for broker in this.ask_any(&no_topics, 4)?.brokers {
                let listed = this.ask(&address(&broker.host, broker.port), &request, 0)?;
                check(listed.error_code)?;
                ids.extend(
                    listed.transaction_states.iter().map(|it| it.transactional_id.to_string()),
                );
            }
            Ok(ids)
        })
    }

    pub(super) fn commit(&mut self, transaction: &Transaction) -> Result<Outcome> {
        let Transaction { id, producer, epoch } = transaction;
        let request = EndTxnRequest::default()
            .with_transactional_id(name(id))
            .with_producer_id((*producer).into())
            .with_producer_epoch(*epoch)
            .with_committed(true);
        self.retry(&format!("commit the transaction {id}"), |this| {
            match this.ask_coordinator(id, &request, 3)?.error_code.err() {
                None => Ok(Outcome::Committed),
                Some(
                    reason @ (ResponseError::ProducerFenced
                    | ResponseError::InvalidProducerEpoch
                    | ResponseError::InvalidTxnState
                    | ResponseError::InvalidProducerIdMapping),
                ) => Ok(Outcome::Refused(reason)),
                Some(other) => Err(other.into()),
            }
        })
    }

    /// Aborts what is open under `id` by taking the id over, which also stops its last producer.
    pub(super) fn abort(&mut self, id: &str) -> Result<()> {
        let request = InitProducerIdRequest::default()
            .with_transactional_id(Some(name(id)))
            .with_transaction_timeout_ms(1000);
        self.retry(&format!("abort the transaction {id}"), |this| {
            check(this.ask_coordinator(id, &request, 2)?.error_code)
        })
    }

    fn retry<T>(&mut self, what: &str, once: impl Fn(&mut Self) -> Result<T, Fault>) -> Result<T> {
        let (deadline, mut pauses) = (Instant::now() + RETRY_TIMEOUT, BACKOFF.build());
        loop {
            let fault = match once(self) {
                Ok(answer) => return Ok(answer),
                Err(fault) => fault,
            };
            let message = format!("cannot {what} in Kafka at {}: {fault}", self.kafka);
            let is_passing = match fault {
                Fault::Unfit(_)
                | Fault::Answer(ResponseError::TransactionalIdAuthorizationFailed) => {
                    return Err(unrecoverable(message));
                }
                Fault::Answer(it) => {
                    it.is_retriable() || it == ResponseError::ConcurrentTransactions
                }
                Fault::Connection { .. } => true,
            };
            let Some(pause) = pauses.next().filter(|_| is_passing && Instant::now() <= deadline)
            else {
                return Err(message.into());
            };
            self.context.check_canceled()?;
            thread::sleep(pause);
        }
    }

    fn ask_coordinator<R: Request>(
        &mut self,
        id: &str,
        request: &R,
        version: i16,
    ) -> Result<R::Response, Fault> {
        let find = FindCoordinatorRequest::default().with_key_type(TRANSACTION_COORDINATOR);
        let found = self.ask_any(&find.with_key(name(id).0), 2)?;
        check(found.error_code)?;
        self.ask(&address(&found.host, found.port), request, version)
    }

    /// Asks the brokers that are connected, and then those that were named, until one answers.
    fn ask_any<R: Request>(&mut self, request: &R, version: i16) -> Result<R::Response, Fault> {
        let brokers: Vec<_> =
            self.connections.keys().cloned().chain(self.kafka.brokers()).collect();
        let mut answer = Err(ResponseError::BrokerNotAvailable.into());
        for broker in brokers {
            answer = self.ask(&broker, request, version);
            if answer.is_ok() || self.context.check_canceled().is_err() {
                break;
            }
        }
        answer
    }

    fn ask<R: Request>(
        &mut self,
        address: &str,
        request: &R,
        version: i16,
    ) -> Result<R::Response, Fault> {
        let connection = match self.connections.entry(address.to_owned()) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(none) => none.insert(Connection::open(&self.kafka, address)?),
        };
        connection.call(request, version).inspect_err(|_| drop(self.connections.remove(address)))
    }
}

fn check(code: i16) -> Result<(), Fault> {
    code.err().map_or(Ok(()), |error| Err(error.into()))
}

fn name(id: &str) -> TransactionalId {
    StrBytes::from_string(id.to_owned()).into()
}

fn address(host: &str, port: i32) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}
