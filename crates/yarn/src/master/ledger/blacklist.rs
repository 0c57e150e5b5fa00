//! Keeps YARN's blacklist equal to the hosts that the ResourceManager avoids.

use std::collections::BTreeSet;

#[derive(Debug, Default)]
pub(super) struct Blacklist {
    pub(super) avoided: BTreeSet<String>,
    pub(super) cluster_nodes: usize,
    /// What YARN may have on its list.
    listed: BTreeSet<String>,
    /// Whether YARN may have forgotten that list.
    stale: bool,
}

impl Blacklist {
    /// Notes hosts that an earlier master may have listed. YARN keeps them across attempts.
    pub(super) fn inherit(&mut self, hosts: Vec<String>) {
        self.listed.extend(hosts);
        self.send_again();
    }

    pub(super) fn send_again(&mut self) {
        self.stale = true;
    }

    /// The additions and the removals for the next heartbeat.
    pub(super) fn changes(&mut self) -> (Vec<String>, Vec<String>) {
        // With every node on the list, requests would wait for ever.
        let leaves_a_node = self.avoided.len() < self.cluster_nodes;
        let wanted = if leaves_a_node { self.avoided.clone() } else { BTreeSet::new() };
        let stale = std::mem::take(&mut self.stale);
        let is_news = |host: &&String| stale || !self.listed.contains(*host);
        let additions = wanted.iter().filter(is_news).cloned().collect();
        let removals = self.listed.difference(&wanted).cloned().collect();
        self.listed = wanted;
        (additions, removals)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changes(list: &mut Blacklist) -> String {
        let (additions, removals) = list.changes();
        format!("+{} -{}", additions.concat(), removals.concat())
    }

    #[test]
    fn a_host_is_listed_once_unless_yarn_forgets_or_no_node_would_be_left() {
        let mut list = Blacklist { cluster_nodes: 2, ..Blacklist::default() };
        list.avoided.insert("a".into());
        assert_eq!([changes(&mut list), changes(&mut list)], ["+a -", "+ -"]);
        list.send_again();
        assert_eq!(changes(&mut list), "+a -");
        list.avoided.insert("b".into());
        assert_eq!(changes(&mut list), "+ -a");
    }

    #[test]
    fn an_earlier_masters_hosts_are_taken_off_the_list() {
        let mut list = Blacklist { cluster_nodes: 3, ..Blacklist::default() };
        list.avoided.insert("a".into());
        list.inherit(vec!["a".into(), "b".into()]);
        assert_eq!(changes(&mut list), "+a -b");
    }
}
