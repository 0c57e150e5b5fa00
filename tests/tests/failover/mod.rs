//! A job on YARN loses workers, masters and Hadoop's daemons, and its output stays exact.

mod daemons;
mod decommission;
mod lost_hosts;
mod masters;
mod workers;

#[test]
#[ignore = "needs the testbed"]
fn a_short_run_of_random_faults_loses_and_repeats_nothing() {
    yarnflow_tests::chaos(&yarnflow_testbed::Testbed::from_env(), 1, 6);
}
