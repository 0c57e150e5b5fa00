//! The command lines of `yarnflow` and of a job's executable.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::error::ErrorKind;
use clap::{Args, CommandFactory, Parser, Subcommand};
use clap_complete::Shell;
use yarnflow_client::{ApplicationId, Job, Start};

use crate::failure::Failure;
use crate::gc::Gc;
use crate::inspect::{Logs, Secret};
use crate::list::List;
use crate::options::{Cancel, Id, JobOptions, RunOptions, Savepoint, Selection, Stop};
use crate::spelling::{Grammar, LETTERS, is_option, strip_separator};

const EXAMPLES: &str = "\
Examples:
  yarnflow run ./wordcount --input in.txt --output out
  yarnflow run -t yarn-per-job -d -p 4 -yqu etl ./wordcount --input hdfs:///in --output hdfs:///out
  yarnflow status application_CLUSTER_NUMBER
  yarnflow upgrade application_CLUSTER_NUMBER -p 8
  yarnflow stop -p hdfs:///savepoints application_CLUSTER_NUMBER";

const UPGRADE_USAGE: &str = "yarnflow upgrade ID [OPTIONS] [EXECUTABLE [ARGS]...]\n       \
                             yarnflow upgrade ID [OPTIONS] -- ARGS...";

/// Runs and controls Yarnflow jobs, on YARN or on this machine.
#[derive(Debug, Parser)]
#[command(name = "yarnflow", version, args_override_self = true, after_help = EXAMPLES)]
pub(crate) struct CommandLine {
    #[command(subcommand)]
    pub(crate) command: Command,
    /// Print JSON, one object a line, in place of text
    #[arg(long, global = true)]
    pub(crate) json: bool,
    #[arg(skip)]
    pub(crate) attach_with: AttachWith,
}

#[derive(Debug, Subcommand)]
#[allow(clippy::large_enum_variant, reason = "a process has one")]
pub(crate) enum Command {
    /// Run a job
    #[command(override_usage = usage("run"), alias = "run-application")]
    Run(Run),
    /// Make every test that `run` would, and start nothing
    #[command(override_usage = usage("check"))]
    Check(Run),
    /// Print a job's plan
    #[command(override_usage = usage("info"))]
    Info(Run),
    /// List your jobs on YARN
    List(List),
    /// Say what holds a job back
    Status(Selection),
    /// Print the logs of a job's containers
    Logs(Logs),
    /// Print what curl needs to call a job's REST endpoint
    Secret(Secret),
    /// Replace a running job by a new build, or rescale it
    #[command(override_usage = UPGRADE_USAGE)]
    Upgrade(Upgrade),
    /// Wait for the end of a running job, as `run` does
    Attach(Attach),
    /// Cancel a job
    Cancel(Cancel),
    /// Stop a job at a savepoint
    Stop(Stop),
    /// Take a savepoint of a running job, or delete one
    Savepoint(Savepoint),
    /// Remove the files that dead applications left
    Gc(Gc),
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: Shell,
    },
}

fn usage(verb: &str) -> String {
    format!(
        "yarnflow {verb} [OPTIONS] EXECUTABLE [ARGS]...\n       \
         yarnflow {verb} [OPTIONS] --job NAME [-- ARGS...]"
    )
}

#[derive(Debug, Default, Args)]
pub(crate) struct Run {
    /// Run a named job of the `taskexecutor` beside this command
    #[arg(long, value_name = "NAME", conflicts_with = "class")]
    job: Option<String>,
    /// Which job of the executable to run, if it holds several
    #[arg(short, long, value_name = "NAME")]
    class: Option<String>,
    #[arg(short = 'C', long, hide = true)]
    classpath: Vec<String>,
    /// Go on from the newest state of the job key, or start afresh if it has none
    #[arg(long, conflicts_with_all = ["resume", "discard_state"])]
    resume_or_new: bool,
    /// Start afresh, although the job key has state
    #[arg(long, conflicts_with = "resume")]
    discard_state: bool,
    /// Make the command safe to repeat: with the same id, it gives the first job's result
    #[arg(long, value_name = "ID")]
    request_id: Option<String>,
    #[command(flatten)]
    pub(crate) options: RunOptions,
    #[arg(skip)]
    pub(crate) program: Program,
    #[arg(skip)]
    pub(crate) args: Vec<OsString>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) enum Program {
    Executable(PathBuf),
    Named(String),
    #[default]
    Current,
}

#[derive(Debug, Args)]
pub(crate) struct Attach {
    #[command(flatten)]
    pub(crate) job: Selection,
    #[arg(skip)]
    pub(crate) cancel_on_signal: bool,
}

/// The words that, followed by an id, make this executable attach to a job.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct AttachWith(pub(crate) [String; 2]);

#[derive(Parser)]
#[command(args_override_self = true, disable_help_flag = true, about = None, long_about = None)]
#[command(help_template = "Yarnflow's options, which go before the job's own:\n{options}")]
struct JobLine {
    /// Submit nothing, and wait for the end of a job that runs on YARN
    #[arg(long, value_name = "APPLICATION")]
    attach: Option<ApplicationId>,
    #[command(flatten)]
    options: RunOptions,
}

/// What follows the job's help when its executable is run directly.
pub(crate) fn help_of_job() -> String {
    JobLine::command().render_help().to_string()
}

pub(crate) fn of_command(mut line: Vec<OsString>) -> Result<CommandLine, clap::Error> {
    let attach_with = AttachWith::new(&line, "attach");
    let mut all = CommandLine::command();
    all.build();
    let verb = line.iter().skip(1).position(|word| !is_option(word)).map(|index| index + 1);
    let Some((at, command)) = verb.and_then(|at| Some((at, all.find_subcommand(&line[at])?)))
    else {
        return CommandLine::try_parse_from(line);
    };
    let grammar = Grammar { command, letters: LETTERS };
    let mut rest = line.split_off(at + 1);
    let verb = command.get_name();
    match verb {
        "run" | "check" | "info" => grammar.take_options(&mut rest, &mut line),
        "upgrade" => {
            grammar.take_options(&mut rest, &mut line);
            if rest.first().is_some_and(|word| word.to_string_lossy().parse::<Id>().is_ok()) {
                line.push(rest.remove(0));
                grammar.take_options(&mut rest, &mut line);
            }
        }
        _ => line.extend(rest.drain(..).map(|word| grammar.respell(&word))),
    }
    let is_separated = strip_separator(&mut rest);
    if !is_separated {
        refuse_unknown_option(&rest, verb)?;
    }
    let mut parsed = CommandLine { attach_with, ..CommandLine::try_parse_from(line)? };
    match &mut parsed.command {
        Command::Run(run) | Command::Check(run) | Command::Info(run) => run.complete(rest, verb)?,
        Command::Upgrade(upgrade) if is_separated => upgrade.args = Some(rest),
        Command::Upgrade(upgrade) => {
            let mut rest = rest.into_iter();
            upgrade.executable = rest.next().map(Into::into);
            upgrade.args = (rest.len() > 0).then(|| rest.collect());
        }
        _ => {}
    }
    Ok(parsed)
}

fn refuse_unknown_option(rest: &[OsString], verb: &str) -> Result<(), clap::Error> {
    let Some(unknown) = rest.first().filter(|word| is_option(word)) else { return Ok(()) };
    let unknown = unknown.to_string_lossy();
    let message = if unknown.starts_with("-D") || unknown.starts_with("-yD") {
        format!("`{unknown}` needs a value: write -DKEY=VALUE\n")
    } else {
        format!(
            "`{unknown}` is no option of `yarnflow {verb}`; a job's own arguments go after its \
             executable, or after `--`\n"
        )
    };
    Err(clap::Error::raw(ErrorKind::UnknownArgument, message))
}

pub(crate) fn of_job(mut line: Vec<OsString>) -> Result<CommandLine, clap::Error> {
    let attach_with = AttachWith::new(&line, "--attach");
    let mut args = line.split_off(line.len().min(1));
    Grammar { command: &JobLine::command(), letters: &[] }.take_options(&mut args, &mut line);
    strip_separator(&mut args);
    let JobLine { options, attach } = JobLine::try_parse_from(line)?;
    let command = match attach {
        None => Command::Run(Run { options, args, ..Run::default() }),
        Some(id) => Command::Attach(Attach {
            job: Selection::of(Id::Application(id), options.job.settings),
            cancel_on_signal: options.cancel_on_signal,
        }),
    };
    Ok(CommandLine { command, json: false, attach_with })
}

impl Run {
    /// Takes the words that follow the options.
    fn complete(&mut self, rest: Vec<OsString>, verb: &str) -> Result<(), clap::Error> {
        let mut rest = rest.into_iter();
        let executable = || rest.next().map(|path| Program::Executable(path.into()));
        self.program =
            self.job.take().map(Program::Named).or_else(executable).ok_or_else(|| {
                let message =
                    format!("`yarnflow {verb}` needs a job's executable, or `--job NAME`\n");
                clap::Error::raw(ErrorKind::MissingRequiredArgument, message)
            })?;
        self.args = rest.collect();
        Ok(())
    }

    /// The job that this command line describes.
    pub(crate) fn job(&self) -> Result<Job, Failure> {
        if self.options.job.settings.application()?.is_some() {
            let message = "a job gets an application of its own, so it takes no \
                           `yarn.application.id` or `-yid`";
            return Err(Failure::Message(message.into()));
        }
        let current = || std::env::current_exe().map_err(Failure::Setup);
        let mut job = match &self.program {
            Program::Executable(path) => Job::new(path),
            Program::Named(name) => Job::named(current()?.with_file_name("taskexecutor"), name),
            Program::Current => Job::new(current()?),
        };
        if let Some(class) = &self.class {
            job = job.select(class);
        }
        if !self.classpath.is_empty() {
            job = job.set("pipeline.classpaths", self.classpath.join(";"));
        }
        if self.resume_or_new || self.discard_state {
            job = job.start(if self.discard_state { Start::Discard } else { Start::ResumeOrNew });
        }
        if let Some(id) = &self.request_id {
            job = job.request_id(id);
        }
        Ok(self.options.apply(job.args(&self.args)))
    }
}

impl AttachWith {
    fn new(line: &[OsString], verb: &str) -> Self {
        let program = line.first().map_or("yarnflow".into(), |name| name.to_string_lossy());
        Self([program.into_owned(), verb.to_owned()])
    }
}

#[derive(Debug, Args)]
pub(crate) struct Upgrade {
    /// The job's application id
    pub(crate) id: Option<Id>,
    /// The job's key, in place of its id
    #[arg(long, value_name = "NAME", conflicts_with = "id")]
    pub(crate) job_key: Option<String>,
    /// Where the savepoint goes [default: execution.checkpointing.savepoint-dir]
    #[arg(long = "savepointPath", value_name = "DIRECTORY")]
    pub(crate) directory: Option<String>,
    /// Change nothing more, and finish the upgrade that another client has begun
    #[arg(long)]
    pub(crate) finish: bool,
    /// Take such an upgrade back to the old build
    #[arg(long, conflicts_with = "finish")]
    pub(crate) roll_back: bool,
    #[command(flatten)]
    pub(crate) options: JobOptions,
    #[arg(skip)]
    pub(crate) executable: Option<PathBuf>,
    #[arg(skip)]
    pub(crate) args: Option<Vec<OsString>>,
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStringExt;

    use super::*;
    use crate::options::Target;

    fn words(line: &str) -> Vec<OsString> {
        line.split(' ').map(Into::into).collect()
    }

    fn run(line: Result<CommandLine, clap::Error>) -> Run {
        match line.unwrap().command {
            Command::Run(run) => run,
            other => panic!("{other:?}"),
        }
    }

    /// A new one would take a flag away from the jobs that have one of that name.
    #[test]
    fn the_options_of_a_job_that_is_run_directly_never_grow() {
        let command = JobLine::command();
        let mut names: Vec<_> = command.get_arguments().filter_map(|it| it.get_long()).collect();
        names.sort_unstable();
        assert_eq!(
            names.join(" "),
            "allowNonRestoredState attach claimMode config detached fromSavepoint job-key jobmanager \
             parallelism queue resume shutdownOnAttachedExit target yarnapplicationId \
             yarnapplicationType yarnjar yarnjobManagerMemory yarnname yarnnodeLabel yarnship \
             yarnslots yarntaskManagerMemory yarnzookeeperNamespace"
        );
    }

    #[test]
    fn a_savepoint_of_a_job_with_a_key_takes_a_directory() {
        let line = of_command(words("yarnflow savepoint --job-key orders -p /sp")).unwrap();
        let Command::Savepoint(savepoint) = line.command else { panic!("another command") };
        assert_eq!(savepoint.path.as_deref(), Some("/sp"));
    }

    #[test]
    fn flinks_spellings_parse() {
        let line = "yarnflow run -t yarn-per-job -p 4 -d -sae -s /sp -n -yqu etl -Da=b=c -D d= job";
        let Run { options, program, .. } = run(of_command(words(line)));
        assert_eq!(program, Program::Executable("job".into()));
        assert_eq!(options.job.settings.target, Some(Target::YarnPerJob));
        assert_eq!(options.job.parallelism.unwrap().get(), 4);
        assert!(
            options.detached && options.cancel_on_signal && options.job.allow_non_restored_state
        );
        assert_eq!(options.from_savepoint.unwrap(), "/sp");
        assert_eq!(options.job.queue.unwrap(), "etl");
        assert_eq!(["a", "d"].map(|key| options.job.settings.get(key)), [Some("b=c"), Some("")]);
    }

    #[test]
    fn flinks_options_of_the_other_commands_parse_on_either_side_of_the_id() {
        let (job, application) = ("0".repeat(32), "application_1_0001");
        for line in [
            format!("cancel -m yarn-cluster -yid {application} {job}"),
            format!("cancel -s /sp {job} -t yarn-per-job -yD yarn.application.id={application}"),
            format!("stop -e yarn-per-job -d -p /sp --type native -detached -yid={application}"),
            format!("--json savepoint {job} /sp -detached -yDyarn.application.id={application}"),
        ] {
            let job = match of_command(words(&format!("yarnflow {line}"))).unwrap().command {
                Command::Cancel(Cancel { job, .. })
                | Command::Stop(Stop { job, .. })
                | Command::Savepoint(Savepoint { job, .. }) => job,
                other => panic!("{other:?}"),
            };
            assert_eq!(job.settings.application().unwrap(), application.parse().ok(), "{line}");
        }
    }

    #[test]
    fn an_upgrade_replaces_only_what_it_is_given() {
        for (line, executable, args) in [
            ("-p 2 application_1_0001 -ys 2", None, None),
            ("application_1_0001 -p2 new", Some("new"), None),
            ("-yid application_1_0001 new -p 3", Some("new"), Some("-p 3")),
            ("application_1_0001 -- new", None, Some("new")),
        ] {
            let parsed = of_command(words(&format!("yarnflow upgrade {line}"))).unwrap();
            let Command::Upgrade(upgrade) = parsed.command else { panic!("{line}") };
            assert_eq!(upgrade.executable, executable.map(Into::into), "{line}");
            assert_eq!(upgrade.args, args.map(words), "{line}");
        }
    }

    #[test]
    fn flinks_application_mode_is_a_job_on_yarn() {
        let parsed = run(of_command(words("yarnflow run-application -t yarn-application job -p")));
        assert_eq!(parsed.options.job.settings.target, Some(Target::YarnPerJob));
        assert_eq!(parsed.args, words("-p"));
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
            ("job -p2 -rm=x -m -c --json", "-m -c --json"),
            ("job -p2 -yDays", "-yDays"),
        ] {
            let parsed = run(of_job(words(line)));
            assert_eq!(parsed.args, words(args), "{line}");
            assert_eq!(parsed.options.job.parallelism.unwrap().get(), 2, "{line}");
            assert!(!parsed.options.detached, "{line}");
        }
    }

    #[test]
    fn an_options_value_is_not_respelt() {
        let parsed = run(of_job(words("job --queue=-sae -s savepoint")));
        assert_eq!(parsed.options.job.queue.unwrap(), "-sae");
    }

    #[test]
    fn the_words_for_reattaching_parse_as_an_attach() {
        type Parse = fn(Vec<OsString>) -> Result<CommandLine, clap::Error>;
        for (parse, line) in [(of_command as Parse, "bin/yarnflow run job"), (of_job, "./job")] {
            let AttachWith([program, verb]) = parse(words(line)).unwrap().attach_with;
            let again = parse(words(&format!("{program} {verb} application_1_0001 -Da=b")));
            assert!(
                matches!(again, Ok(CommandLine { command: Command::Attach(_), .. })),
                "{again:?}"
            );
            assert!(line.starts_with(&program));
        }
    }
}
