//! The `yarnflow` command.

fn main() -> std::process::ExitCode {
    yarnflow_cli::main()
}
