//! HDFS as a company runs it: with DataNodes and NameNodes that fail, erasure coding, encryption
//! zones, mount tables and a second realm.
//!
//! Each test starts a cluster of its own, and takes it through several cases in turn. What Yarnflow
//! has written is read back by Hadoop's own client, inside a DataNode's WebHDFS.

mod data_nodes;
mod erasure_coding;
mod name_nodes;
mod secure;
mod support;

use support::{Files, start};
use yarnflow_testbed::Options;

#[test]
#[ignore = "needs Java and the built executables"]
fn files_and_jobs_outlast_data_nodes() {
    let bed = start(Options { data_nodes: 5, ..Options::default() }, &[]);
    let files = Files::on(&bed, &[("dfs.blocksize", "8m")]);
    erasure_coding::files_of_any_length_are_striped(&files);
    erasure_coding::other_parity_is_refused(&files);
    data_nodes::a_hung_node_costs_one_short_wait(&files);
    data_nodes::a_pipeline_goes_on_without_a_node_that_hangs_or_fills_up(&files);
    erasure_coding::a_node_that_has_recovered_gets_its_block(&files);
    erasure_coding::two_of_five_nodes_may_die(&files);
    data_nodes::every_job_runs_while_nodes_are_dead(&files);
}

#[test]
#[ignore = "needs Java and the built executables"]
fn jobs_outlast_name_nodes() {
    let settings = [
        ("dfs.namenode.state.context.enabled", "true"),
        // Only Java heeds this. A NodeManager would wait two minutes for each container's files.
        ("ipc.client.rpc-timeout.ms", "5000"),
    ];
    let bed = start(Options { ha: true, ..Options::default() }, &settings);
    name_nodes::an_observer_gives_no_stale_answer(&bed);
    name_nodes::submissions_and_jobs_wait_out_safe_mode(&bed, 5);
    name_nodes::a_hung_first_name_node_is_left(&bed);
}

#[test]
#[ignore = "needs Java, MIT Kerberos and the built executables"]
fn a_job_reaches_a_zone_and_another_realm_through_a_view() {
    let bed = start(secure::cluster(), &[]);
    secure::a_job_reads_another_realm_and_writes_to_a_zone(&bed);
    secure::a_cluster_that_yarn_must_not_ask_is_still_reached(&bed);
}

mod full {
    use super::*;

    #[test]
    #[ignore = "needs Java"]
    fn slow_writes_keep_their_pipelines_and_long_blocks_outlive_theirs() {
        let bed = start(
            Options { data_nodes: 5, ..Options::default() },
            &[("dfs.client.socket-timeout", "15000")],
        );
        erasure_coding::a_slow_and_steady_write_keeps_its_nodes(&Files::on(&bed, &[]));
        data_nodes::a_thin_pipeline_gets_new_nodes(&Files::on(&bed, &[]));
    }

    #[test]
    #[ignore = "needs Java"]
    fn reads_outlast_damage_moves_and_the_end_of_their_tokens() {
        let settings = [
            ("dfs.block.access.token.enable", "true"),
            ("dfs.block.access.token.lifetime", "1"),
            ("dfs.encrypt.data.transfer", "true"),
        ];
        let bed = start(Options { data_nodes: 3, ..Options::default() }, &settings);
        let files = Files::on(&bed, &[("dfs.blocksize", "1m")]);
        data_nodes::a_damaged_replica_is_passed_over(&files);
        data_nodes::a_slow_read_fetches_new_tokens(&files);
    }

    #[test]
    #[ignore = "needs Java and the built executables"]
    fn a_minute_of_safe_mode_and_late_reports_are_waited_out() {
        let settings = [
            ("dfs.blockreport.incremental.intervalMsec", "3000"),
            ("dfs.namenode.file.close.num-committed-allowed", "1"),
        ];
        let bed = start(Options { data_nodes: 2, ..Options::default() }, &settings);
        name_nodes::a_block_that_is_not_reported_yet_is_read(&bed);
        name_nodes::late_block_reports_are_waited_for(&bed);
        name_nodes::submissions_and_jobs_wait_out_safe_mode(&bed, 65);
    }

    #[test]
    #[ignore = "needs Java"]
    fn a_name_node_that_sheds_load_fails_no_call() {
        name_nodes::back_off_is_waited_out();
    }

    #[test]
    #[ignore = "needs Java"]
    fn zones_work_without_kerberos_and_with_erasure_coding() {
        let bed = start(Options { data_nodes: 5, kms: true, ..Options::default() }, &[]);
        secure::files_in_a_zone_are_encrypted_as_hadoop_does(&Files::on(
            &bed,
            &[("dfs.blocksize", "1m")],
        ));
    }

    #[test]
    #[ignore = "needs Java, MIT Kerberos and the built executables"]
    fn a_job_in_a_zone_outlives_the_token_of_its_kms() {
        secure::a_job_outlives_its_kms_token();
    }
}
