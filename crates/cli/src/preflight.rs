//! `info` and `check`.

use serde_json::{Value, json};
use yarnflow_client::Plan;

use crate::arguments::Run;
use crate::console::Console;
use crate::failure::Failure;
use crate::signals::Signals;

pub(crate) async fn info(run: Run, console: &mut Console) -> Result<(), Failure> {
    let (job, client) = (run.job()?, run.options.job.settings.client()?);
    let plan = finish(client.plan(&job), console).await?;
    let nodes = plan.to_json();
    console.line(format_args!("{:-^62}\n{nodes}\n{:-^62}", " Execution Plan ", ""));
    let nodes: Value = serde_json::from_str(&nodes).expect("a plan is JSON");
    console.json(json!({"name": plan.name(), "slots": plan.slots(), "plan": nodes}));
    Ok(())
}

pub(crate) async fn check(run: Run, console: &mut Console) -> Result<(), Failure> {
    let (job, client) = (run.job()?, run.options.job.settings.client()?);
    let plan = finish(client.check(&job), console).await?;
    let (name, slots) = (plan.name(), plan.slots());
    console.line(format_args!("Job {name} passes every check. It needs {slots} slot(s)."));
    console.json(json!({"name": name, "slots": slots, "warnings": plan.warnings()}));
    Ok(())
}

/// Catches signals, so that the temporary files are removed.
async fn finish(
    work: impl Future<Output = yarnflow_client::Result<Plan>>,
    console: &Console,
) -> Result<Plan, Failure> {
    let plan = Signals::install()?.interrupt(work).await.map_err(Failure::Interrupted)??;
    plan.warnings().iter().for_each(|warning| console.note(format_args!("warning: {warning}")));
    Ok(plan)
}
