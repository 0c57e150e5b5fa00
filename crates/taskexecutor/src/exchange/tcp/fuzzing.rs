//! Feeds any bytes to the data plane's decoders, for the property test here and a target in `fuzz/`.

use std::io::Cursor;
use std::time::Duration;

use tokio::io::{join, sink};
use yarnflow_core::Secret;
use yarnflow_rpc::Stream;

use super::frame::Frame;
use super::handshake;

/// Reads `bytes` as an unauthenticated peer's handshake, which must fail, and as a peer's frames, which must
/// survive being written again. It panics only where it has found a bug.
pub async fn data_frames(mut bytes: &[u8]) {
    let mut peer: Stream = Box::new(join(Cursor::new(bytes.to_vec()), sink()));
    assert!(handshake::accept(&mut peer, &Secret::random()).await.is_err());

    let read = async |bytes: &mut &[u8]| Frame::read(bytes, Duration::from_secs(60)).await.ok();
    loop {
        let mut same = bytes;
        let Some(frame) = read(&mut bytes).await else { return };
        let mut written = Vec::new();
        frame.write(&mut written).await.expect("memory takes any frame");
        assert_eq!(read(&mut &written[..]).await, read(&mut same).await);
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_frames_are_refused_or_read_back(
            frames in vec((0u8..8, any::<[u8; 12]>(), vec(0u8..4, 0..12), 0u32..10), 0..4),
        ) {
            let mut bytes = Vec::new();
            for (kind, channel, body, lie) in frames {
                let length = body.len() as u32 + u32::from(lie == 0);
                bytes.extend([&[kind][..], &channel, &length.to_be_bytes(), &body].concat());
            }
            let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
            runtime.unwrap().block_on(data_frames(&bytes));
        }
    }
}
