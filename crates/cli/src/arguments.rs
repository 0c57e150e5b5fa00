//! Tells our arguments from the job's, and parses ours.
//!
//! clap cannot do the first: it would read a job's `-size` as our `-s ize`, and it has no
//! single-dash words such as Flink's `-sae`.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use clap::error::ErrorKind;
use clap::{Args, CommandFactory, Parser};
use yarnflow_client::ApplicationId;

use crate::options::{Cancel, Id, RunOptions, Savepoint, Selection, Stop};

/// Flink's single-dash words, and the long options that they stand for.
const WORDS: [(&str, &str); 2] = [("-sae", "--shutdownOnAttachedExit"), ("-yqu", "--queue")];

#[derive(Debug)]
pub(crate) enum Command {
    Run(Run),
    Attach(Attach),
    Cancel(Cancel),
    Stop(Stop),
    Savepoint(Savepoint),
}

#[derive(Debug)]
pub(crate) struct Run {
    pub(crate) options: RunOptions,
    pub(crate) program: Program,
    pub(crate) args: Vec<OsString>,
    pub(crate) attach_with: AttachWith,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Program {
    Executable(PathBuf),
    Named(String),
    Current,
}

#[derive(Debug)]
pub(crate) struct Attach {
    pub(crate) job: Selection,
    pub(crate) cancel_on_signal: bool,
    pub(crate) attach_with: AttachWith,
}

/// The words that, followed by an id, make this executable attach to a job.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct AttachWith(pub(crate) [String; 2]);

/// Runs and controls Yarnflow jobs, on YARN or on this machine.
#[derive(Parser)]
#[command(name = "yarnflow", version, args_override_self = true)]
enum CommandLine {
    /// Run a job
    #[command(override_usage = "yarnflow run [OPTIONS] EXECUTABLE [ARGS]...\n       \
                                yarnflow run [OPTIONS] --job NAME [-- ARGS...]")]
    Run(RunLine),
    /// Wait for the end of a running job, as `run` does
    Attach {
        #[command(flatten)]
        job: Selection,
    },
    /// Cancel a job
    Cancel(Cancel),
    /// Stop a job at a savepoint
    Stop(Stop),
    /// Take a savepoint of a running job, or delete one
    Savepoint(Savepoint),
}

#[derive(Args)]
struct RunLine {
    #[command(flatten)]
    options: RunOptions,
    /// Run a named job of the `taskexecutor` beside this command
    #[arg(long, value_name = "NAME")]
    job: Option<String>,
}

#[derive(Parser)]
#[command(args_override_self = true, disable_help_flag = true, about = None, long_about = None)]
#[command(help_template = "Yarnflow's options, which go before the job's own:\n{options}")]
struct JobLine {
    #[command(flatten)]
    options: RunOptions,
    /// Submit nothing, and wait for the end of a job that runs on YARN
    #[arg(long, value_name = "APPLICATION")]
    attach: Option<ApplicationId>,
}

/// What follows the job's help when its executable is run directly.
pub(crate) fn help_of_job() -> String {
    JobLine::command().render_help().to_string()
}

pub(crate) fn of_command(mut line: Vec<OsString>) -> Result<Command, clap::Error> {
    let attach_with = AttachWith::new(&line, "attach");
    let run = || RunLine::augment_args(clap::Command::new("yarnflow run"));
    let mut rest = Vec::new();
    if line.get(1).is_some_and(|word| word == "run") {
        rest = split(&mut line, 2, &run());
        if !strip_separator(&mut rest) && rest.first().is_some_and(|word| is_option(word)) {
            let unknown = rest.swap_remove(0);
            let is_definition = unknown.as_encoded_bytes().starts_with(b"-D");
            if unknown != "-h" && unknown != "--help" && !is_definition {
                let message = format!(
                    "`{}` is no option of `yarnflow run`; a job's own arguments go after its \
                     executable, or after `--job NAME --`\n",
                    unknown.display()
                );
                return Err(clap::Error::raw(ErrorKind::UnknownArgument, message));
            }
            line.push(unknown);
        }
    }
    Ok(match CommandLine::try_parse_from(line)? {
        CommandLine::Run(RunLine { options, job }) => {
            let mut rest = rest.into_iter();
            let executable = || rest.next().map(|path| Program::Executable(path.into()));
            let program = job.map(Program::Named).or_else(executable).ok_or_else(|| {
                let message = "`yarnflow run` needs a job's executable, or `--job NAME`\n";
                clap::Error::raw(ErrorKind::MissingRequiredArgument, message)
            })?;
            Command::Run(Run { options, program, args: rest.collect(), attach_with })
        }
        CommandLine::Attach { job } => {
            Command::Attach(Attach { job, cancel_on_signal: false, attach_with })
        }
        CommandLine::Cancel(cancel) => Command::Cancel(cancel),
        CommandLine::Stop(stop) => Command::Stop(stop),
        CommandLine::Savepoint(savepoint) => Command::Savepoint(savepoint),
    })
}

pub(crate) fn of_job(mut line: Vec<OsString>) -> Result<Command, clap::Error> {
    let attach_with = AttachWith::new(&line, "--attach");
    let mut args = split(&mut line, 1, &JobLine::command());
    strip_separator(&mut args);
    let JobLine { options, attach } = JobLine::try_parse_from(line)?;
    Ok(match attach {
        None => Command::Run(Run { options, program: Program::Current, args, attach_with }),
        Some(id) => Command::Attach(Attach {
            job: Selection { id: Some(Id::Application(id)), settings: options.settings },
            cancel_on_signal: options.cancel_on_signal,
            attach_with,
        }),
    })
}

impl AttachWith {
    fn new(line: &[OsString], verb: &str) -> Self {
        let program = line.first().map_or("yarnflow".into(), |name| name.to_string_lossy());
        Self([program.into_owned(), verb.to_owned()])
    }
}

/// Leaves in `line` the options of `ours` that follow `start`, and returns the rest untouched.
fn split(line: &mut Vec<OsString>, start: usize, ours: &clap::Command) -> Vec<OsString> {
    let mut end = start;
    while let Some(word) = line.get_mut(end) {
        if let Some((_, long)) = WORDS.iter().find(|(short, _)| word == short) {
            *word = long.into();
        }
        match width(&word.to_string_lossy(), ours) {
            Some(words) => end += words,
            None => break,
        }
    }
    line.split_off(end.min(line.len()))
}

/// How many words the option that starts with `word` has, if it is one of `ours`.
fn width(word: &str, ours: &clap::Command) -> Option<usize> {
    let is_joined = match (word.strip_prefix("-D"), word.strip_prefix("-p")) {
        (Some(definition), _) => definition.contains('='),
        (_, Some(number)) => number.parse::<u32>().is_ok(),
        _ => false,
    };
    if is_joined {
        return Some(1);
    }
    let (name, value) = word.split_once('=').map_or((word, None), |(n, v)| (n, Some(v)));
    let option = ours.get_arguments().find(|option| {
        let mut longs =
            option.get_long().into_iter().chain(option.get_all_aliases().unwrap_or_default());
        longs.any(|long| name.strip_prefix("--") == Some(long))
            || option.get_short().is_some_and(|short| name.chars().eq(['-', short]))
    })?;
    Some(if option.get_action().takes_values() && value.is_none() { 2 } else { 1 })
}

fn strip_separator(words: &mut Vec<OsString>) -> bool {
    let found = words.first().is_some_and(|word| word == "--");
    if found {
        words.remove(0);
    }
    found
}

fn is_option(word: &OsStr) -> bool {
    word.as_encoded_bytes().starts_with(b"-")
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStringExt;

    use super::*;
    use crate::options::Target;

    fn words(line: &str) -> Vec<OsString> {
        line.split(' ').map(Into::into).collect()
    }

    fn run(command: Result<Command, clap::Error>) -> Run {
        match command.unwrap() {
            Command::Run(run) => run,
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn flinks_spellings_parse() {
        let line = "yarnflow run -t yarn-per-job -p 4 -d -sae -s /sp -n -yqu etl -Da=b=c -D d= job";
        let Run { options, program, .. } = run(of_command(words(line)));
        assert_eq!(program, Program::Executable("job".into()));
        assert_eq!(options.settings.target, Some(Target::YarnPerJob));
        assert_eq!(options.parallelism.unwrap().get(), 4);
        assert!(options.detached && options.cancel_on_signal && options.allow_non_restored_state);
        assert_eq!(options.from_savepoint.unwrap(), "/sp");
        assert_eq!(options.queue.unwrap(), "etl");
        assert_eq!([options.settings.get("a"), options.settings.get("d")], [Some("b=c"), Some("")]);
    }

    #[test]
    fn everything_after_the_executable_is_the_jobs() {
        let mut args = words("-- -p 9 -sae --help ");
        args.push(OsString::from_vec(vec![0xff, b'\n']));
        let parsed = run(of_command([words("yarnflow run -p2 job"), args.clone()].concat()));
        assert_eq!(parsed.args, args);
        assert!(!parsed.options.cancel_on_signal);
    }

    #[test]
    fn a_named_jobs_arguments_follow_the_separator() {
        let parsed = run(of_command(words("yarnflow run --job wordcount -p 2 -- -p x")));
        assert_eq!(
            (parsed.program, parsed.args),
            (Program::Named("wordcount".into()), words("-p x"))
        );
    }

    #[test]
    fn an_unknown_option_is_never_read_as_a_short_one_or_an_executable() {
        for option in ["-sea", "--input"] {
            let error = of_command(words(&format!("yarnflow run {option} job"))).unwrap_err();
            assert!(error.to_string().contains(&format!("`{option}` is no option")), "{error}");
        }
    }

    #[test]
    fn a_job_run_directly_gets_all_from_the_first_argument_that_is_not_ours() {
        for (line, args) in [
            ("job -p 2 --input x -d", "--input x -d"),
            ("job --parallelism=2 -size 3", "-size 3"),
            ("job -p 1 -p 2 -- -d", "-d"),
            ("job -p2 --help", "--help"),
        ] {
            let parsed = run(of_job(words(line)));
            assert_eq!(parsed.args, words(args), "{line}");
            assert_eq!(parsed.options.parallelism.unwrap().get(), 2, "{line}");
            assert!(!parsed.options.detached, "{line}");
        }
    }

    #[test]
    fn an_options_value_is_not_respelt() {
        let parsed = run(of_job(words("job --queue=-sae -s savepoint")));
        assert_eq!(parsed.options.queue.unwrap(), "-sae");
    }

    #[test]
    fn the_words_for_reattaching_parse_as_an_attach() {
        type Parse = fn(Vec<OsString>) -> Result<Command, clap::Error>;
        for (parse, line) in [(of_command as Parse, "bin/yarnflow run job"), (of_job, "./job")] {
            let AttachWith([program, verb]) = run(parse(words(line))).attach_with;
            let again = parse(words(&format!("{program} {verb} application_1_0001 -Da=b")));
            assert!(matches!(again, Ok(Command::Attach(_))), "{again:?}");
            assert!(line.starts_with(&program));
        }
    }
}
