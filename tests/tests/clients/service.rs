//! The example service, killed at each event of its operations.

use yarnflow_tests::Service;

use crate::clients::scene::Scene;

#[test]
#[ignore = "needs the testbed"]
fn the_service_goes_on_after_a_kill_in_each_of_its_operations() {
    let scene = Scene::with_own_user("service");
    let mut service = Service::start(&scene.bed, &scene.name, &scene.path("root"), |it| it);
    service.live_through([Some("submitted"), Some("stopped"), Some("stopping")]);
}

mod full {
    use super::*;

    #[test]
    #[ignore = "needs the testbed"]
    fn the_service_goes_on_after_a_kill_at_every_event() {
        let scene = Scene::with_own_user("service");
        let mut service = Service::start(&scene.bed, &scene.name, &scene.path("root"), |it| it);
        let deployment =
            ["uploading", "begun", "planned", "resuming", "created", "queued", "started"];
        let upgrade = [
            "begun",
            "planned",
            "checking-state",
            "stopping",
            "created",
            "submitted",
            "queued",
            "started",
            "awaiting-checkpoint",
            "rolling-back",
        ];
        for (round, event) in upgrade.into_iter().enumerate() {
            service.live_through([
                deployment.get(round).copied(),
                Some(event),
                (round == 0).then_some("begun"),
            ]);
        }
    }
}
