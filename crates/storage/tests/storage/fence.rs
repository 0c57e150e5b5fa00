//! One master after another in a job's directory.

use futures::future::join_all;
use yarnflow_core::Epoch;
use yarnflow_core::checkpoint::StateScope;
use yarnflow_storage::{
    CheckpointPointer, ErrorKind, FenceError, JobDirectory, KeyState, MasterAddress, RESULT_FILE,
    Record,
};

use crate::contract::Place;
use crate::samples;

fn epoch(application: u32, attempt: u32) -> Epoch {
    Epoch { cluster: 9, application, attempt }
}

fn address(epoch: Epoch) -> MasterAddress {
    MasterAddress { epoch, ..samples::address() }
}

async fn a_deposed_master_can_publish_nothing(job: JobDirectory) {
    assert!(matches!(job.take_over(epoch(1, 1)).await, Err(FenceError::Vacant(_))));
    job.create(epoch(1, 0)).await.unwrap();
    let old = job.take_over(epoch(1, 1)).await.unwrap();
    old.publish_address(&address(epoch(1, 1))).await.unwrap();
    old.publish_stop_order(&samples::stop_order()).await.unwrap();

    let new = job.take_over(epoch(1, 2)).await.unwrap();
    assert_eq!(job.successor_of(epoch(1, 1)).await.unwrap(), None);
    new.publish_address(&address(epoch(1, 2))).await.unwrap();
    assert_eq!(job.successor_of(epoch(1, 1)).await.unwrap(), Some(address(epoch(1, 2))));

    old.withdraw_stop_order().await.unwrap();
    let refused = old.publish_checkpoint(&samples::pointer()).await.unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::NotFound);
    assert_eq!(old.order_cancellation().await.unwrap_err().kind(), ErrorKind::NotFound);
    assert!(!new.is_cancelled().await.unwrap());
    assert!(!old.is_held().await.unwrap());
    assert!(matches!(job.take_over(epoch(1, 1)).await, Err(FenceError::Held(_))));
    assert_eq!(new.newest_checkpoint().await.unwrap(), None);
    assert_eq!(new.stop_order().await.unwrap(), Some(samples::stop_order()));
}

async fn races_have_one_creator_and_end_with_the_highest_attempt(job: JobDirectory) {
    let created = join_all((1..=4).map(|application| job.create(epoch(application, 0)))).await;
    let winners: Vec<_> = created.into_iter().flatten().collect();
    assert_eq!(winners.len(), 1);
    let attempt = |attempt| Epoch { attempt, ..winners[0].epoch() };
    join_all((1..=6).map(|number| job.take_over(attempt(number)))).await;
    assert_eq!(job.current().await.unwrap().unwrap().epoch(), attempt(6));
}

async fn another_application_inherits_only_the_checkpoints(place: &Place, job: JobDirectory) {
    let old = job.create(epoch(1, 0)).await.unwrap();
    old.publish_checkpoint(&samples::pointer()).await.unwrap();
    let result = old.path().join(RESULT_FILE);
    place.storage.publish(&samples::result(), job.path(), &result).await.unwrap();
    old.order_cancellation().await.unwrap();
    old.order_cancellation().await.unwrap();
    assert!(old.is_cancelled().await.unwrap());
    assert!(matches!(job.take_over(epoch(2, 1)).await, Err(FenceError::Held(_))));

    let new = job.succeed(epoch(1, 0), epoch(2, 0)).await.unwrap();
    new.publish_address(&address(epoch(2, 0))).await.unwrap();
    assert_eq!(job.successor_of(epoch(1, 0)).await.unwrap(), None);
    assert_eq!(new.result().await.unwrap(), None);
    assert!(!new.is_cancelled().await.unwrap());
    assert_eq!(new.newest_checkpoint().await.unwrap(), Some(samples::pointer()));
}

fn check(place: &Place) {
    let job = |name| JobDirectory::new(place.storage.clone(), place.at(name));
    place.run(a_deposed_master_can_publish_nothing(job("deposed")));
    place.run(races_have_one_creator_and_end_with_the_highest_attempt(job("raced")));
    place.run(another_application_inherits_only_the_checkpoints(place, job("inherited")));
    assert_eq!(place.names(""), ["deposed", "inherited", "raced"]);
}

#[test]
fn a_checkpoint_without_one_of_its_state_files_is_lost_state() {
    let place = Place::local();
    let (storage, directory) = (&place.storage, place.at("chk-7"));
    let data = storage.write_state(&directory, |out| out.write_all(&[7; 20_000])).unwrap();
    let file = directory.join(&place.names("chk-7")[0]);
    let manifest = samples::manifest_of(vec![samples::part(StateScope::Items, data)]);
    place.put("chk-7/_metadata", manifest.encode());
    let job = JobDirectory::new(storage.clone(), place.at("key"));
    place.run(async {
        let pointer = CheckpointPointer { directory, ..samples::pointer() };
        job.create(epoch(1, 0)).await.unwrap().publish_checkpoint(&pointer).await.unwrap();
        let state = async || job.key_records().await.unwrap().unwrap().state;
        assert!(matches!(state().await, KeyState::Checkpoint { .. }));
        storage.delete(&file).await.unwrap();
        assert!(
            matches!(state().await, KeyState::Lost { cause, .. } if cause.contains(file.name()))
        );
    });
}

#[test]
fn the_fence_holds_on_local_files() {
    check(&Place::local());
}

#[test]
#[ignore = "needs the testbed"]
fn the_fence_holds_on_hdfs() {
    check(&Place::hdfs());
}
