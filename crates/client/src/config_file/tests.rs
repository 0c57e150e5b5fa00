use std::fs;

use super::*;

const STOCK: &str = include_str!("../../tests/fixtures/stock/config.yaml");
const VENDOR: &str = include_str!("../../tests/fixtures/vendor/flink-conf.yaml");

fn read(name: &str, bytes: impl AsRef<[u8]>) -> Result<ConfigFile, String> {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join(name), bytes).unwrap();
    ConfigFile::read(directory.path()).map_err(|error| format!("{error:#}"))
}

fn queue(name: &str, bytes: impl AsRef<[u8]>) -> Option<String> {
    read(name, bytes).unwrap().config.get(&keys::YARN_QUEUE)
}

#[test]
fn the_stock_settings_give_their_sizes_and_none_of_their_addresses() {
    let ConfigFile { mut config, warnings } = read(YAML_FILE, STOCK).unwrap();
    assert_eq!((warnings.len(), config.resolve_flink_keys().len()), (0, 1));
    assert_eq!(
        serde_json::to_value(&config).unwrap(),
        serde_json::json!({
            "jobmanager.memory.process.size": "1600m",
            "taskmanager.memory.process.size": "1728m",
            "taskmanager.numberOfTaskSlots": "1",
            "parallelism.default": "1",
        })
    );
}

#[test]
fn a_vendors_file_draws_one_notice_and_one_warning_about_rocksdb() {
    let ConfigFile { mut config, warnings } = read(LINE_FILE, VENDOR).unwrap();
    let notices = config.resolve_flink_keys();
    assert_eq!((warnings.len(), notices.len()), (0, 2), "{notices:?}");
    assert_eq!(config.get(&keys::WORKER_MEMORY).mebibytes(), 2048);
    assert_eq!(config.get(&keys::CHECKPOINTS_RETAINED).get(), 3);
    assert_eq!(config.get(&keys::YARN_QUEUE).unwrap(), "streaming");
}

#[test]
fn each_file_is_read_by_its_own_rules() {
    for (text, by_line, as_yaml) in [
        ("yarn.application.queue: a#b # c", Some("a"), Some("a#b")),
        ("yarn.application.queue: \"a\"", Some("\"a\""), Some("a")),
        ("yarn.application.queue: 1.10", Some("1.10"), Some("1.10")),
        ("yarn.application.queue: off", Some("off"), Some("off")),
        ("yarn.application.queue:\r\n", None, None),
        ("# a\ryarn.application.queue: a\r", Some("a"), Some("a")),
        ("# nothing\n", None, None),
        ("", None, None),
    ] {
        assert_eq!(queue(LINE_FILE, text).as_deref(), by_line, "{text}");
        assert_eq!(queue(YAML_FILE, text).as_deref(), as_yaml, "{text}");
    }
}

#[test]
fn a_repeated_key_wins_by_line_and_is_refused_in_yaml() {
    let text = "yarn.application.queue: a\nyarn.application.queue: b";
    assert_eq!(queue(LINE_FILE, text).unwrap(), "b");
    for text in [text, "yarn.application.queue: a\nyarn: {application.queue: b}"] {
        let message = read(YAML_FILE, text).unwrap_err();
        assert!(message.ends_with(":2: `yarn.application.queue` is set twice"), "{message}");
    }
}

#[test]
fn the_current_name_beats_an_older_one_that_comes_later() {
    let text = "execution.checkpointing.dir: /new\nstate.checkpoints.dir: /old\n\
                containerized.master.env.A: new\nyarn.application-master.env.A: old";
    for name in [LINE_FILE, YAML_FILE] {
        let config = read(name, text).unwrap().config;
        assert_eq!(config.get(&keys::CHECKPOINT_DIRECTORY).unwrap(), "/new");
        assert!(config.with_prefix(&keys::MASTER_ENV).eq([("A", "new")]));
    }
}

#[test]
fn lists_and_aliases_are_expanded() {
    let text = "yarn:\n  ship-files: &f [a, \"b;'c\"]\n  ship-archives: *f\n  tags: [x, y]\n\
                pipeline.serialization-config:\n  - org.example.Row: {type: pojo}";
    let config = read(YAML_FILE, text).unwrap().config;
    assert_eq!(config.get(&keys::YARN_SHIP_FILES), ["a", "b;'c"]);
    assert_eq!(config.get(&keys::YARN_SHIP_ARCHIVES), ["a", "b;'c"]);
    assert_eq!(config.get(&keys::YARN_TAGS).unwrap(), "x,y");
}

#[test]
fn a_line_of_another_shape_is_reported_without_its_text() {
    let warnings = read(LINE_FILE, "\ns3.secret-key=hunter2\n").unwrap().warnings;
    let [warning] = &warnings[..] else { panic!("{warnings:?}") };
    assert!(warning.contains("flink-conf.yaml:2: skipped") && !warning.contains("hunter2"));
}

#[test]
fn a_byte_order_mark_is_followed_and_only_a_comment_may_be_in_another_encoding() {
    let text = "\u{feff}yarn.application.queue: é";
    let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for name in [LINE_FILE, YAML_FILE] {
        assert_eq!(queue(name, text).unwrap(), "é");
        assert_eq!(queue(name, &utf16).unwrap(), "é");
        assert_eq!(queue(name, b"# caf\xe9\nyarn.application.queue: a").unwrap(), "a");
        assert!(read(name, b"yarn.application.queue: caf\xe9").unwrap_err().contains("UTF-8"));
    }
}

#[test]
fn the_line_file_wins_where_a_directory_has_both() {
    let directory = tempfile::tempdir().unwrap();
    let error = ConfigFile::read(directory.path()).unwrap_err();
    assert!(error.to_string().contains("has neither"), "{error}");
    for name in [LINE_FILE, YAML_FILE] {
        fs::write(directory.path().join(name), format!("yarn.application.queue: {name}")).unwrap();
    }
    let config = ConfigFile::read(directory.path()).unwrap().config;
    assert_eq!(config.get(&keys::YARN_QUEUE).unwrap(), LINE_FILE);
}

#[test]
fn a_bad_file_is_refused_with_the_line_and_the_cause() {
    let doubling = (0..40).map(|n| format!("k{}: &a{} [*a{n}, *a{n}]\n", n + 1, n + 1));
    let many = (0..=MAX_SETTINGS).map(|n| format!("table.{n}: a\n"));
    for (text, cause) in [
        ("shop: a\n\ntill: b".into(), "`shop`\n  and in line 3: unknown configuration key `till`"),
        ("\nyarn.aplication.queue: a".into(), ":2: unknown configuration key"),
        ("parallelism:\n  default: many".into(), ":2: `parallelism.default` cannot be `many`"),
        ("parallelism.default:1".into(), ":1: expected `key: value`"),
        ("a: [b".into(), "this is not YAML"),
        ("a: &a [*a]".into(), "inside its anchor"),
        ("[a]: b".into(), "plain text"),
        ("- ".repeat(100) + "a", "more than 32 levels"),
        (format!("k0: &a0 x\n{}", doubling.collect::<String>()), "expand to over 4 MiB"),
        (many.collect(), "more than 10000 settings"),
        ("#".repeat(MAX_BYTES + 1), "larger than 1 MiB"),
    ] {
        let message = read(YAML_FILE, text).unwrap_err();
        assert!(message.contains(cause), "{message}");
    }
}
