//! Operator ids and fingerprints.
//!
//! State is filed by operator id, so the id of a stateful operator must survive changes to the job.
//! It is derived from the operator's uid if it has one. Otherwise it comes from its kind and the
//! nearest stateful operators upstream, so that names, parallelism, chaining and stateless
//! operators all leave it alone. [`Positions`](yarnflow_core::Positions) notices when such an id
//! may have passed to another operator.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::OnceLock;
use std::{env, fs, io};

use xxhash_rust::xxh3::{Xxh3, xxh3_64, xxh3_128};
use yarnflow_core::graph::{Operator, Program};
use yarnflow_core::{JobGraph, OperatorId};

use super::{PlanError, Step, StepId};

/// Where the signatures of [twins](Operator::twin_signature) come from.
#[derive(Clone, Copy)]
pub(super) enum Twins<'a> {
    /// From this executable, and from the job's arguments and planned values.
    Sign(&'a Program, &'a [&'a [u8]]),
    /// From the submitted graph, whose executable may have been built for another system.
    Copy(&'a JobGraph),
}

/// Each step as the graph names it.
pub(super) fn identify(steps: &[Step], twins: Twins<'_>) -> Result<Vec<Operator>, PlanError> {
    let mut operators = Vec::with_capacity(steps.len());
    // For each step, the nearest stateful operators at or before it.
    let mut anchors: Vec<Vec<OperatorId>> = Vec::with_capacity(steps.len());
    let mut places = HashMap::<String, u32>::new();
    let mut same_names = HashMap::<_, Vec<StepId>>::new();
    for (index, step) in steps.iter().enumerate() {
        let mut upstream = Vec::new();
        for anchor in step.inputs.iter().flat_map(|link| &anchors[link.from]) {
            if !upstream.contains(anchor) {
                upstream.push(*anchor);
            }
        }
        let place = match &step.uid {
            Some(uid) => format!("uid {uid}"),
            None if step.stateful => upstream
                .iter()
                .fold(format!("kind {}", step.kind), |text, id| format!("{text} {id}")),
            None => format!("stateless {index}"),
        };
        let earlier = places.entry(place.clone()).and_modify(|count| *count += 1).or_default();
        if let (Some(uid), 1..) = (&step.uid, *earlier) {
            return Err(PlanError::DuplicateUid(uid.clone()));
        }
        let id = OperatorId::from_bits(xxh3_128(format!("{earlier} {place}").as_bytes()));
        anchors.push(if step.stateful { vec![id] } else { upstream });
        let (name, positional) = (step.name.clone(), step.stateful && step.uid.is_none());
        let fingerprint = fingerprint(step);
        operators.push(Operator { id, name, fingerprint, positional, twin_signature: None });
        same_names.entry((place, &step.name)).or_default().push(index);
    }
    for group in same_names.values().filter(|group| group.len() > 1) {
        for &index in group {
            let operator = &mut operators[index];
            operator.twin_signature = match twins {
                Twins::Sign(program, planned) => {
                    let others = group.iter().filter(|&&it| it != index).map(|&it| &steps[it]);
                    Some(sign(&steps[index], others, (&program.args, planned))?)
                }
                Twins::Copy(graph) => graph
                    .operators()
                    .find(|it| it.id == operator.id)
                    .and_then(|it| it.twin_signature),
            };
        }
    }
    Ok(operators)
}

/// Hashes the least that tells `step` from its `twins`, so that few changes to the job are refused.
///
/// A closure is known only by its position in the code, and so only within one executable. Twins
/// that even have the same closures can differ only by what the job was given.
fn sign<'a>(
    step: &Step,
    twins: impl Iterator<Item = &'a Step> + Clone,
    given: impl Hash,
) -> Result<u64, PlanError> {
    let (mut hasher, (type_id, type_name)) = (Xxh3::new(), step.code);
    without_own_paths(type_name).for_each(|word| hasher.update(word.as_bytes()));
    if twins.clone().any(|twin| twin.code.1 == type_name) {
        (executable_digest().map_err(PlanError::Executable)?, type_id).hash(&mut hasher);
    }
    if twins.clone().any(|twin| twin.code.0 == type_id) {
        given.hash(&mut hasher);
    }
    Ok(hasher.digest())
}

/// The parts of a type's name, without the modules of Yarnflow's own types, which may move.
fn without_own_paths(type_name: &str) -> impl Iterator<Item = &str> {
    let is_own = |path: &str| path.starts_with("yarnflow_");
    type_name.split_inclusive(|c: char| !c.is_alphanumeric() && !"_:".contains(c)).map(
        move |path| path.rsplit_once("::").filter(|_| is_own(path)).map_or(path, |(_, name)| name),
    )
}

fn executable_digest() -> io::Result<u64> {
    static DIGEST: OnceLock<u64> = OnceLock::new();
    if let Some(digest) = DIGEST.get() {
        return Ok(*digest);
    }
    let digest = xxh3_64(&fs::read(env::current_exe()?)?);
    Ok(*DIGEST.get_or_init(|| digest))
}

fn fingerprint(step: &Step) -> u64 {
    let inputs: Vec<_> = step.inputs.iter().map(|link| (link.from, link.partitioning)).collect();
    xxh3_64(format!("{} {inputs:?}", step.kind).as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signature_knows_the_jobs_types_by_path_and_ours_by_name() {
        let name = "yarnflow_dataflow::a::Sum<(yarnflow_state::b::Text, job::Row), u8>";
        assert_eq!(String::from_iter(without_own_paths(name)), "Sum<(Text, job::Row), u8>");
    }
}
