//! Kafka brokers that are part of a Hadoop cluster, and replicate each other's partitions.
//!
//! Each is also a controller. They speak plain text, and keep Kafka's default timeouts.

use crate::java::Java;
use crate::layout::Layout;
use crate::place::Place;
use crate::ports::{Port, Ports};
use crate::{Error, Testbed, kafka};

const ADDRESSES: &str = "KAFKA_BROKERS";

impl Testbed {
    /// The name of each broker that [`Options::brokers`](crate::Options::brokers) asked for.
    pub fn brokers(&self) -> Vec<String> {
        self.numbered_daemons(name)
    }

    /// Their `host:port`, with commas between them.
    ///
    /// # Panics
    ///
    /// If it has none.
    #[track_caller]
    pub fn broker_addresses(&self) -> &str {
        self.environment().get(ADDRESSES).expect("this testbed has brokers")
    }
}

/// Writes the configuration and the scripts of `count` brokers.
pub(crate) fn install(layout: &mut Layout, count: u8, ports: Ports) -> Result<(), Error> {
    let address = |number, port| ports.address_at(Place::Broker(number), port);
    let list = |item: &dyn Fn(u8) -> String| (1..=count).map(item).collect::<Vec<_>>().join(",");
    let voters = list(&|number| format!("{number}@{}", address(number, Port::KafkaController)));
    let (root, replication) = (layout.root(), count.min(3));
    let java = Java::new(layout, &[&kafka::jars()?])?;
    for number in 1..=count {
        let (name, place) = (name(number), Place::Broker(number));
        let settings = include_str!("../resources/brokers.properties")
            .replace("%number%", &number.to_string())
            .replace("%voters%", &voters)
            .replace("%broker%", &address(number, Port::Kafka))
            .replace("%controller%", &address(number, Port::KafkaController))
            .replace("%data%", &format!("{root}/{name}"))
            .replace("%replication%", &replication.to_string())
            .replace("%majority%", &(replication / 2 + 1).to_string());
        layout.write(&format!("conf/{name}.properties"), &settings)?;
        let file = format!("{root}/conf/{name}.properties");
        java.daemon_at(place, &name, &["kafka.Kafka", &file])?;
        java.daemon_at(
            place,
            &format!("format-{name}"),
            &kafka::format_arguments(&kafka::cluster_id(root), &file),
        )?;
    }
    layout.export(ADDRESSES, list(&|number| address(number, Port::Kafka)));
    Ok(())
}

/// Formats the brokers' storage, starts them, and waits until they serve.
pub(crate) fn launch(bed: &Testbed) -> Result<(), Error> {
    let brokers = bed.brokers();
    brokers.iter().try_for_each(|name| bed.run_step(&format!("format-{name}"), &[]))?;
    brokers.iter().try_for_each(|name| bed.start_daemon(name))?;
    let serves = |name: &String| bed.daemon_log(name).contains(kafka::STARTED);
    bed.wait_until_up("Kafka", || brokers.iter().all(serves))
}

fn name(number: u8) -> String {
    format!("kafka{number}")
}
