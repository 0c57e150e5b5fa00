//! Listings across users, and their filters.

use yarnflow_client::{JobFilter, JobStatus, Result};
use yarnflow_tests::Launch;

use crate::clients::scene::{Scene, application_of, endless};

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the testbed"]
async fn a_listing_shows_another_users_job_only_when_asked_and_heeds_each_filter() -> Result<()> {
    let (owner, other) = (Scene::with_own_user("listed"), Scene::with_own_user("listing"));
    let job = endless().key("listed").set("yarn.tags", &owner.name);
    let job = owner.client().deploy(job.set("yarn.application.queue", "etl")).await?;
    let list = |options: &[&str]| {
        let list = other.command(Launch::yarnflow("list")).args(options).run().succeeded();
        list.stdout().contains(&application_of(&job))
    };
    assert!(!list(&[]) && list(&["--user", &owner.name]));
    for (option, value) in [("--tag", &*owner.name), ("--queue", "etl"), ("--job-key", "listed")] {
        assert!(
            list(&["--all-users", option, value]) && !list(&["--all-users", option, "another"])
        );
    }

    let _cancelled = job.cancel().await?;
    let (client, filter) = (other.client(), JobFilter::new().user(&owner.name));
    assert_eq!(client.list_with(&filter).await?, []);
    let [ended] = client.list_with(&filter.with_ended(true)).await?.try_into().unwrap();
    assert_eq!((ended.status, &ended.user), (JobStatus::Canceled, &owner.name));
    assert!(ended.ended.is_some_and(|end| end >= ended.started));
    Ok(())
}
