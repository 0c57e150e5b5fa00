//! What travels on an authenticated connection.
//!
//! A frame is a kind (one byte), a channel (edge, producer and consumer), the length of its body,
//! and the body. Integers are big-endian, and of 32 bits unless they are times or checkpoint ids.

use std::io;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use yarnflow_core::CheckpointId;
use yarnflow_core::checkpoint::{Barrier, BarrierKind};
use yarnflow_core::graph::EdgeId;
use yarnflow_dataflow::runtime::{Credit, Event, InFlight, Item, MAX_RECORD_BYTES, SourceEvent};

use super::{Error, within};
use crate::exchange::ChannelId;

const HEADER_BYTES: usize = 17;
/// A batch passes its budget by at most one record.
const MAX_BATCH_BYTES: usize = MAX_RECORD_BYTES + (1 << 20);
/// The longest of the other bodies holds a checkpoint's URL.
const MAX_EVENT_BYTES: usize = 64 * 1024;

const PING: u8 = 0;
const CREDIT: u8 = 1;
const BATCH: u8 = 2;
const WATERMARK: u8 = 3;
const IDLE: u8 = 4;
const BARRIER: u8 = 5;
const END_OF_DATA: u8 = 6;
const SOURCE_EVENT: u8 = 7;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Frame {
    /// The sender is alive.
    Ping,
    /// The consumer has processed a batch.
    Credit(ChannelId, Credit),
    /// The next item of a channel.
    Item(ChannelId, Item<Bytes>),
}

impl Frame {
    pub(super) async fn write(self, writer: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
        let (channel, (kind, body)) = match self {
            Self::Ping => {
                (ChannelId { edge: EdgeId(0), producer: 0, consumer: 0 }, (PING, Bytes::new()))
            }
            Self::Credit(channel, Credit { cost, in_flight }) => {
                (channel, (CREDIT, [cost, in_flight.0].map(u32::to_be_bytes).concat().into()))
            }
            Self::Item(channel, Item::Batch(bytes)) => (channel, (BATCH, bytes)),
            Self::Item(channel, Item::Event(event)) => (channel, encode_event(&event)),
        };
        let length = u32::try_from(body.len()).map_err(io::Error::other)?;
        let mut header = [0; HEADER_BYTES];
        let mut fields = &mut header[..];
        fields.put_u8(kind);
        for field in [channel.edge.0, channel.producer, channel.consumer, length] {
            fields.put_u32(field);
        }
        writer.write_all_buf(&mut Buf::chain(&header[..], body)).await
    }

    /// Reads a frame from a peer that may pause for `idle_timeout` at a time.
    pub(super) async fn read(
        reader: &mut (impl AsyncRead + Unpin),
        idle_timeout: Duration,
    ) -> Result<Self, Error> {
        let mut header = [0; HEADER_BYTES];
        within(idle_timeout, reader.read_exact(&mut header)).await?;
        let mut fields = &header[..];
        let kind = fields.get_u8();
        let [edge, producer, consumer, length] = [(); 4].map(|()| fields.get_u32());
        let length = length as usize;
        if length > if kind == BATCH { MAX_BATCH_BYTES } else { MAX_EVENT_BYTES } {
            return Err(Error::Protocol("an oversized frame"));
        }
        let mut body = Vec::with_capacity(length);
        let mut rest = reader.take(length as u64);
        while body.len() < length {
            if within(idle_timeout, rest.read_buf(&mut body)).await? == 0 {
                return Err(Error::Closed);
            }
        }
        let channel = ChannelId { edge: EdgeId(edge), producer, consumer };
        Self::decode(kind, channel, body).ok_or(Error::Protocol("a malformed frame"))
    }

    fn decode(kind: u8, channel: ChannelId, body: Vec<u8>) -> Option<Self> {
        Some(match kind {
            PING => Self::Ping,
            CREDIT => {
                let (&[cost, in_flight], []) = body.as_chunks() else { return None };
                let (cost, in_flight) = (u32::from_be_bytes(cost), u32::from_be_bytes(in_flight));
                Self::Credit(channel, Credit { cost, in_flight: InFlight(in_flight) })
            }
            BATCH => Self::Item(channel, Item::Batch(body.into())),
            _ => Self::Item(channel, Item::Event(decode_event(kind, &body)?)),
        })
    }
}

fn encode_event(event: &Event) -> (u8, Bytes) {
    let (kind, body) = match event {
        Event::Watermark(time) => (WATERMARK, time.as_millis().to_be_bytes().to_vec()),
        Event::Idle(idle) => (IDLE, vec![u8::from(*idle)]),
        Event::Source(SourceEvent::SplitsAssigned) => (SOURCE_EVENT, vec![0]),
        Event::Source(SourceEvent::NoNewSplits) => (SOURCE_EVENT, vec![1]),
        Event::EndOfData => (END_OF_DATA, Vec::new()),
        Event::Barrier(Barrier { id, kind, directory }) => {
            let kind = match kind {
                BarrierKind::Checkpoint => 0,
                BarrierKind::Savepoint => 1,
                BarrierKind::Stop => 2,
                BarrierKind::Final => 3,
            };
            (BARRIER, [&[kind][..], &id.0.to_be_bytes(), directory.as_bytes()].concat())
        }
    };
    (kind, body.into())
}

fn decode_event(kind: u8, body: &[u8]) -> Option<Event> {
    Some(match (kind, body) {
        (WATERMARK, time) => Event::Watermark(i64::from_be_bytes(time.try_into().ok()?).into()),
        (IDLE, [idle @ (0 | 1)]) => Event::Idle(*idle == 1),
        (SOURCE_EVENT, [0]) => Event::Source(SourceEvent::SplitsAssigned),
        (SOURCE_EVENT, [1]) => Event::Source(SourceEvent::NoNewSplits),
        (END_OF_DATA, []) => Event::EndOfData,
        (BARRIER, [kind, rest @ ..]) => {
            let kind = match kind {
                0 => BarrierKind::Checkpoint,
                1 => BarrierKind::Savepoint,
                2 => BarrierKind::Stop,
                3 => BarrierKind::Final,
                _ => return None,
            };
            let (id, directory) = rest.split_first_chunk()?;
            let directory = str::from_utf8(directory).ok()?.to_owned();
            Event::Barrier(Barrier { id: CheckpointId(u64::from_be_bytes(*id)), kind, directory })
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::fixtures::{WAIT_TIMEOUT, barrier};

    const CHANNEL: ChannelId = ChannelId { edge: EdgeId(1), producer: 2, consumer: 3 };

    fn frames() -> Vec<Frame> {
        use BarrierKind::{Checkpoint, Final, Savepoint, Stop};
        let barriers = [Checkpoint, Savepoint, Stop, Final]
            .map(|kind| Event::Barrier(barrier(9, kind, "hdfs:///größe")));
        let events = [Event::Watermark((-5).into()), Event::Idle(true), Event::EndOfData];
        let of_source = [SourceEvent::SplitsAssigned, SourceEvent::NoNewSplits].map(Event::Source);
        let items = barriers.into_iter().chain(events).chain(of_source).map(Item::Event);
        let items = items.chain([Item::Batch(vec![7; 100_000].into())]);
        let frames = items.map(|item| Frame::Item(CHANNEL, item));
        frames
            .chain([
                Frame::Ping,
                Frame::Credit(CHANNEL, Credit { cost: 4, in_flight: InFlight(70) }),
            ])
            .collect()
    }

    #[tokio::test]
    async fn every_kind_of_frame_reads_back() {
        let mut wire = Vec::new();
        for frame in frames() {
            frame.write(&mut wire).await.unwrap();
        }
        let mut wire = &wire[..];
        for frame in frames() {
            assert_eq!(Frame::read(&mut wire, WAIT_TIMEOUT).await.unwrap(), frame);
        }
        assert!(matches!(Frame::read(&mut wire, WAIT_TIMEOUT).await, Err(Error::Closed)));
    }

    #[tokio::test]
    async fn an_oversized_frame_is_refused_by_its_header() {
        for (kind, limit) in [(BATCH, MAX_BATCH_BYTES), (BARRIER, MAX_EVENT_BYTES)] {
            let header = [&[kind][..], &[0; 12], &(limit as u32 + 1).to_be_bytes()].concat();
            let error = Frame::read(&mut &header[..], WAIT_TIMEOUT).await.unwrap_err();
            assert_eq!(error.to_string(), "the peer sent an oversized frame");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn arbitrary_bytes_are_refused_or_mean_exactly_one_event(
            kind in 0u8..9,
            body in prop::collection::vec(prop_oneof![0u8..4, any::<u8>()], 0..12),
        ) {
            if let Some(event) = decode_event(kind, &body) {
                prop_assert_eq!(encode_event(&event), (kind, body.into()));
            }
        }
    }
}
