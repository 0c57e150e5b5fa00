//! Yarnflow on clusters that demand Kerberos.
//!
//! Each test starts a KDC, HDFS and YARN of its own, and makes several checks on them.

mod capture;
mod commands;
mod failover;
mod logins;
mod privacy;
mod renewal;
mod secrets;
mod support;
mod web;
mod zookeeper;

use support::{check_all, secure};
use yarnflow_testbed::Options;

#[test]
#[ignore = "needs Java, MIT Kerberos and the built executables"]
fn jobs_run_and_keep_their_secrets_where_everything_is_encrypted() {
    check_all(
        &Options { zookeeper: true, ..secure("privacy", &[]) }.start_temporary().unwrap(),
        &[
            logins::each_missing_credential_has_its_own_error,
            logins::nothing_weaker_than_the_site_asks_for_is_accepted,
            logins::a_ticket_runs_a_job_and_its_expiry_is_printed,
            logins::a_keytab_runs_a_job_without_a_ticket,
            logins::a_token_file_runs_jobs_without_kerberos,
            logins::a_local_job_reaches_hdfs_with_a_keytab,
            logins::a_local_job_acts_as_its_clients_user,
            logins::a_local_job_refuses_a_name_node_without_kerberos,
            privacy::a_running_job_is_closed_to_others,
            commands::check_tells_when_the_tokens_would_end,
            commands::an_upgrade_pushes_tokens_to_a_job_in_one_container,
            commands::a_service_recovers_its_tenants_job_from_its_own_crashes,
            zookeeper::only_the_jobs_user_changes_its_nodes,
            zookeeper::a_job_that_cannot_log_in_says_why,
        ],
    );
}

#[test]
#[ignore = "needs network namespaces, tcpdump and curl"]
fn jobs_are_closed_to_strangers_where_hadoop_encrypts_nothing() {
    check_all(
        &Options { hosts: true, ..secure("authentication", &[]) }.start_temporary().unwrap(),
        &[
            capture::no_secret_of_a_job_is_sent_in_the_clear,
            web::a_proxy_without_a_certificate_is_known_by_its_address,
            web::a_strict_proxy_serves_viewers_and_a_client_behind_a_firewall,
        ],
    );
}

#[test]
#[ignore = "needs Java, MIT Kerberos and the built executables"]
fn jobs_outlive_their_tokens_and_then_a_worker_and_a_master() {
    renewal::jobs_outlive_their_tokens(
        &renewal::cluster("authentication").start_temporary().unwrap(),
    );
}

mod full {
    use super::*;

    #[test]
    #[ignore = "needs network namespaces, tcpdump and curl"]
    fn jobs_are_closed_to_strangers_where_hadoop_encrypts_only_its_rpc() {
        let options = secure("privacy", &[("dfs.data.transfer.protection", "authentication")]);
        check_all(
            &Options { hosts: true, zookeeper: true, ..options }.start_temporary().unwrap(),
            &[
                capture::private_rpc_also_hides_the_tokens_and_the_staging_key,
                zookeeper::a_job_refuses_a_node_that_another_user_controls,
                web::a_lenient_proxy_does_too,
            ],
        );
    }

    #[test]
    #[ignore = "needs Java, MIT Kerberos and the built executables"]
    fn jobs_run_where_everything_is_signed() {
        check_all(
            &secure("integrity", &[]).start_temporary().unwrap(),
            &[
                logins::a_ticket_runs_a_job_and_its_expiry_is_printed,
                logins::a_token_file_runs_jobs_without_kerberos,
                renewal::the_first_tokens_replace_a_frozen_master,
                logins::a_silent_kdc_is_named_as_the_cause,
            ],
        );
    }

    #[test]
    #[ignore = "needs Java, MIT Kerberos and the built executables"]
    fn tokens_are_replaced_through_failovers_and_the_loss_of_a_cluster() {
        let bed = Options { ha: true, ..renewal::cluster("privacy") }.start_temporary().unwrap();
        failover::jobs_meet_failovers(&bed);
    }
}
