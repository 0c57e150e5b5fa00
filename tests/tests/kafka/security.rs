//! TLS and SASL, for librdkafka's connections and for those that recover transactions.

use std::process::Command;

use yarnflow_testbed::{Broker, REALM};
use yarnflow_tests::{Launch, Topic};

use crate::kafka::scene::{INTERVAL, LOG_LEVEL, Scene, await_numbers, resuming};
use crate::kafka::sink::uncommitted;

fn relay(scene: &Scene, (from, to): (&Topic, &Topic), protocol: &str, properties: &str) -> Launch {
    let (address, authority) = (scene.broker.address(protocol), scene.broker.tls_file("ca.pem"));
    let common = format!(
        "bootstrap.servers={address} security.protocol={protocol} ssl.ca.location={}",
        authority.display()
    );
    scene
        .relay(from, to, &format!("{common} {properties}"))
        .env("KRB5_CONFIG", &scene.broker.bed().environment()["KRB5_CONFIG"])
        .env("KRB5CCNAME", scene.path("tickets"))
}

fn login(mechanism: &str, password: &str) -> String {
    format!("sasl.mechanism={mechanism} sasl.username={} sasl.password={password}", Broker::USER)
}

/// One job leaves a transaction open, and the next commits it.
#[track_caller]
fn assert_recovers(scene: &Scene, protocol: &str, properties: &str) {
    let (from, to) = (scene.topic(1), scene.topic(1));
    from.put(0, 0..10);
    let job = || relay(scene, (&from, &to), protocol, properties);
    let savepoint = uncommitted(scene, job(), &from, &to);
    from.put(0, 10..20);
    let resumed =
        resuming(job(), &savepoint).set(INTERVAL, "200ms").set(LOG_LEVEL, "debug").spawn();
    await_numbers(&resumed, || to.committed(), 0..20);
    resumed.wait_for_output("Committed the restored transaction");
    assert!(!resumed.to_string().contains(Broker::PASSWORD));
}

#[test]
#[ignore = "needs a broker"]
fn a_transaction_is_recovered_over_tls_with_a_client_certificate() {
    let scene = Scene::new();
    let pem = scene.broker.tls_file("client.pem").display().to_string();
    assert_recovers(
        &scene,
        "SSL",
        &format!("ssl.certificate.location={pem} ssl.key.location={pem}"),
    );

    let store = scene.path("client.p12").display().to_string();
    let password = format!("pass:{}", Broker::PASSWORD);
    let export = ["pkcs12", "-export", "-in", &pem, "-out", &store, "-passout", &password];
    assert!(Command::new("openssl").args(export).status().unwrap().success());
    let keystore =
        format!("ssl.keystore.location={store} ssl.keystore.password={}", Broker::PASSWORD);
    assert_recovers(&scene, "SSL", &keystore);
}

#[test]
#[ignore = "needs a broker"]
fn a_transaction_is_recovered_with_a_password() {
    let scene = Scene::new();
    assert_recovers(&scene, "SASL_PLAINTEXT", &login("PLAIN", Broker::PASSWORD));
    assert_recovers(&scene, "SASL_PLAINTEXT", &login("SCRAM-SHA-256", Broker::PASSWORD));
    assert_recovers(&scene, "SASL_SSL", &login("SCRAM-SHA-512", Broker::PASSWORD));
}

#[test]
#[ignore = "needs a broker"]
fn a_transaction_is_recovered_with_a_keytab_or_a_ticket() {
    let scene = Scene::new();
    let keytab = scene.broker.bed().keytab("user1").display().to_string();
    let login = format!("sasl.kerberos.principal=user1@{REALM} sasl.kerberos.keytab={keytab}");
    assert_recovers(&scene, "SASL_SSL", &login);

    scene.broker.bed().kinit("user2", &scene.path("tickets"), "1h").unwrap();
    assert_recovers(&scene, "SASL_PLAINTEXT", "sasl.kerberos.min.time.before.relogin=0");
}

mod full {
    use super::*;

    #[test]
    #[ignore = "needs a broker"]
    fn a_wrong_password_and_a_wrong_certificate_are_named() {
        let scene = Scene::new();
        let (from, to) = (scene.topic(1), scene.topic(1));
        let job = |properties: &str| {
            let job = relay(&scene, (&from, &to), "SASL_SSL", properties);
            job.set("restart-strategy.type", "none").run()
        };
        let ended = job(&login("SCRAM-SHA-256", "hunter2")).failed_saying(&["invalid credentials"]);
        assert!(!ended.to_string().contains("hunter2"));

        let stranger = scene.broker.tls_file("client.pem");
        let properties = format!("{} ssl.ca.location={}", login("PLAIN", "-"), stranger.display());
        job(&properties).failed_saying(&["certificate verify failed"]);
    }
}
