//! The `yarnflow` command, as far as it goes without a cluster.

use std::process::{Command, Output};

const JOB: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/job.sh");

fn command(line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_yarnflow"));
    command.args(line.split(' ').map(|word| if word == "JOB" { JOB } else { word }));
    command
}

fn finish(command: &mut Command) -> (Option<i32>, String, String) {
    let Output { status, stdout, stderr } = command.output().expect("the command starts");
    let text = |bytes| String::from_utf8(bytes).expect("the output is text");
    (status.code(), text(stdout), text(stderr))
}

#[test]
fn a_flag_beats_a_definition_in_either_order() {
    for line in [
        "run -yqu flag -Dyarn.application.queue=key JOB",
        "run -Dyarn.application.queue=key --queue flag JOB",
    ] {
        let (_, request, _) = finish(&mut command(line));
        assert!(request.contains(r#""yarn.application.queue":"flag""#), "{request}");
    }
}

#[test]
fn the_jobs_own_refusal_is_printed_once_and_gives_the_exit_code() {
    let (code, _, stderr) = finish(&mut command("run JOB"));
    assert_eq!((code, stderr.as_str()), (Some(2), "no such argument\n"));
}

#[test]
fn mistakes_exit_with_1_and_name_the_remedy() {
    let temporary = tempfile::tempdir().unwrap();
    for (line, remedy) in [
        ("run -Dyarn.aplication.queue=etl JOB", "`yarn.application.queue`"),
        ("run -Dnothing JOB", "KEY=VALUE"),
        ("run -t yarn JOB", "yarn-per-job"),
        ("run -p 2", "--job NAME"),
        ("cancel", "application id"),
        ("stop -t yarn-per-job 000000000000000000000000000000ab", "-Dyarn.application.id=ID"),
        ("cancel -s 000000000000000000000000000000ab", "no job 000000000000000000000000000000ab"),
    ] {
        let (code, stdout, stderr) = finish(command(line).env("TMPDIR", temporary.path()));
        assert_eq!((code, stdout.as_str()), (Some(1), ""), "{line}");
        assert!(stderr.contains(remedy), "{line}: {stderr}");
    }
}

#[test]
fn a_closed_stdout_changes_nothing() {
    for (line, expected) in [("run JOB", 2), ("run --help", 0)] {
        let (_, writer) = std::io::pipe().unwrap();
        let (code, _, stderr) = finish(command(line).stdout(writer));
        assert_eq!(code, Some(expected), "{stderr}");
    }
}
