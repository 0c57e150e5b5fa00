//! Runs what we generate through bash. Real NodeManagers run it in `tests/`.

use std::process::Command;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn bash(script: &str) -> String {
    let output = Command::new("bash").args(["-c", script]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn config(key: &str, value: &str) -> Config {
    let mut config = Config::default();
    config.set(key, value).unwrap();
    config
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), ..<_>::default() })]

    #[test]
    fn any_value_survives(value in r#"([ \n\r"'`$\\!*{}<>aé]|\{\{|\}\}|<CPS>|<LOG_DIR>){0,24}"#) {
        let escaped = shell::literal(&value);
        for marker in ["{{", "}}", "<CPS>", "<LOG_DIR>"] {
            prop_assert!(!escaped.contains(marker));
        }
        let export = shell::export("B", &value).unwrap();
        let printed = bash(&format!("export A=\"{escaped}\"\n{export}\nprintenv A B"));
        prop_assert_eq!(printed, format!("{value}\n{value}\n"));
    }
}

#[test]
fn a_template_is_parsed_once() {
    let template = r#"X='$a }}'; echo "$X" %java% %jvmmem% %class% %args% '%redirects%'"#;
    let config = config("yarn.container-start-command-template", template);
    let size = Resource { memory_mb: 256, vcores: 1 };
    let command = WORKER.context(&config, size, "user", Resources::new()).command;
    assert_eq!(
        bash(&format!("exec bash -c \"{}\"", command.replace("<LOG_DIR>", "/logs"))),
        "$a }} ./taskexecutor --yarnflow-role=taskexecutor \
         1>/logs/taskmanager.out 2>/logs/taskmanager.stderr\n"
    );
}

#[test]
fn a_template_without_our_arguments_is_refused() {
    check_template(&Config::default()).unwrap();
    for template in ["%java% %redirects%", " "] {
        let config = config("yarn.container-start-command-template", template);
        assert!(check_template(&config).is_err(), "{template}");
    }
}

#[test]
fn a_variable_that_cannot_arrive_is_refused_without_showing_its_value() {
    let long = "hunter2".repeat(20_000);
    let cases =
        [("A;B", "hunter2"), ("1A", ""), ("A", "hunter2\0"), ("A", &long), ("YARNFLOW_EPOCH", "")];
    for (name, value) in cases {
        let key = format!("containerized.master.env.{name}");
        let config = config(&key, value);
        let message = MASTER.script(&config, &[]).unwrap_err().to_string();
        assert!(message.contains(&key) && !message.contains("hunter2"), "{message}");
        assert_eq!(WORKER.script(&config, &[]).unwrap(), None);
    }
}
