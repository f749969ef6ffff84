//! Races and limits that are slow or hard to reach through the programs.

use std::time::Duration;

use tabletide_catalog::{Command, Declared, RegisterMode, Resets};
use tabletide_common::ids::{Epoch, PlanId};
use tabletide_common::{Code, Timestamp};
use tabletide_proto::stored::{
    Connection, Mark, PlanStatus, Position, RunOptions, SourceRows, StreamDefinition,
};
use tabletide_proto::worker::BatchReady;

use super::{Started, World, function, name, rows};
use crate::read::Direction::{NewestFirst, OldestFirst};

impl World {
    async fn start_next(&mut self) -> Started {
        let step = self.catalog.ready_steps().next().unwrap();
        self.start(step).await
    }

    fn status(&self, plan: PlanId) -> PlanStatus {
        self.catalog.plan(plan).unwrap().status()
    }

    /// With the stream `feed`, which writes `changes`.
    fn with_stream() -> (Self, Epoch) {
        let mut world = Self::new();
        let (connection, mode) = (Some(Connection::default()), RegisterMode::Update);
        world.execute(Command::SaveCollection { name: "a".into(), connection, mode }).unwrap();
        let mut feed = function("feed", &[], &[], &["changes"]);
        feed.definition.stream =
            Some(StreamDefinition { slots: vec!["t".into()], ..Default::default() });
        world.register(vec![feed]).unwrap();
        world
            .execute(Command::StartReader { stream: name("feed"), worker: "worker".into() })
            .unwrap();
        let epoch = world.catalog.stream(&name("feed")).unwrap().epoch;
        (world, epoch)
    }

    fn close_batch(&mut self, epoch: Epoch, sequence: u64) -> Option<Code> {
        let ready = BatchReady {
            sequence,
            rows: vec![SourceRows { table: "t".into(), rows: rows(&format!("part{sequence}")) }],
            position: Position { text: sequence.to_string(), ..Position::default() },
            closes: true,
            ..BatchReady::default()
        };
        self.execute(Command::StageRows { stream: name("feed"), epoch, ready })
            .err()
            .map(|error| error.code)
    }

    fn batches_waiting(&self) -> usize {
        self.catalog.stream(&name("feed")).unwrap().waiting.len()
    }
}

#[tokio::test]
async fn a_reset_voids_the_report_and_the_plan_that_were_under_way() {
    let (mut world, epoch) = World::with_stream();
    assert_eq!(world.close_batch(epoch, 1), None);
    let run = world.start_next().await;

    let resets = Resets { stage: true, ..Resets::default() };
    world
        .execute(Command::Update { function: name("feed"), options: RunOptions::default(), resets })
        .unwrap();
    world.execute(Command::StartReader { stream: name("feed"), worker: "worker".into() }).unwrap();

    assert_eq!(world.close_batch(epoch, 2), Some(Code::Stale));
    assert_eq!(world.succeed(&run, &[Some("late".into())]).unwrap_err().code, Code::Stale);
    assert_eq!(world.status(run.step.plan), PlanStatus::Cancelled);
    assert_eq!((world.head(&name("changes")), world.batches_waiting()), (None, 0));
    assert_eq!(world.catalog.stream(&name("feed")).unwrap().position, None);
}

#[test]
fn a_repeated_report_is_logged_once_and_a_gap_stops_the_reader() {
    let (mut world, epoch) = World::with_stream();
    for sequence in [1, 1, 2, 1, 4] {
        assert_eq!(world.close_batch(epoch, sequence), None);
    }
    assert_eq!(world.batches_waiting(), 2);
    assert_eq!(world.close_batch(epoch, 3), Some(Code::Stale));
}

#[tokio::test]
async fn the_plan_of_a_skipped_batch_cannot_be_recovered() {
    let (mut world, epoch) = World::with_stream();
    (1..=2).for_each(|sequence| assert_eq!(world.close_batch(epoch, sequence), None));
    let first = world.start_next().await;
    world.fail(&first).unwrap();
    assert_eq!(world.catalog.ready_steps().count(), 0, "the second batch must wait");

    world.execute(Command::Skip(name("feed"))).unwrap();
    let second = world.start_next().await;
    assert_eq!(second.given(), [["part2"]]);
    world.succeed(&second, &[Some("out".into())]).unwrap();
    assert_eq!(world.execute(Command::Recover(first.step.plan)).unwrap_err().code, Code::Conflict);
}

#[tokio::test]
async fn a_failed_plan_is_sealed_after_seven_days() {
    let mut world = World::new();
    world.register(vec![function("f", &[], &[], &["t"])]).unwrap();
    let plan = world.trigger(&name("f"));
    let run = world.start_next().await;
    world.fail(&run).unwrap();
    world.seal_and_checkpoint(0).await;
    assert_eq!(world.status(plan), PlanStatus::Failed);

    world.now = world.now + Duration::from_secs(7 * 24 * 3600 + 1);
    assert!(world.execute(Command::Recover(plan)).unwrap_err().cause.contains("7 days"));
    world.seal_and_checkpoint(0).await;
    assert!(world.catalog.plan(plan).is_none());
    assert_eq!(world.archive.plan(&world.catalog.plan_history(), plan).await.unwrap().id, plan);
}

#[tokio::test]
async fn a_long_history_is_listed_briefly_and_found_whole() {
    let mut world = World::new();
    world.register(vec![function("f", &[], &[], &["t"])]).unwrap();
    let mut plans = Vec::new();
    for file in 0..100 {
        plans.push(world.trigger(&name("f")));
        let run = world.start_next().await;
        world.succeed(&run, &[Some(file.to_string())]).unwrap();
        world.seal_and_checkpoint(0).await;
    }
    world.restart();
    let (archive, history) = (&world.archive, world.catalog.plan_history());
    assert!(history.segments.len() < 15, "{} segments are listed", history.segments.len());

    let listed = archive.plans(&history, None, |_| true, 70).await.unwrap();
    assert!(listed.iter().map(|plan| &plan.id).eq(plans.iter().rev().take(70)));
    let table = archive.plan(&history, plans[0]).await.unwrap().steps[0].writes[0].table_id;
    let history = world.catalog.table_history(table);
    let place = |mark: Mark| mark.number.cmp(&mark.number.clamp(30, 90));
    for (direction, numbers) in [(OldestFirst, [30, 31, 32]), (NewestFirst, [90, 89, 88])] {
        let found = archive.versions(&history, place, |_| true, direction, 3).await.unwrap();
        assert!(found.iter().map(|version| version.number).eq(numbers));
    }
}

#[test]
fn a_tick_makes_one_plan_across_a_change_of_leader_and_none_while_one_waits() {
    let mut world = World::new();
    world.register(vec![function("f", &[], &[], &["t"])]).unwrap();
    let plans_after = |world: &mut World, tick| {
        world.execute(Command::Tick { function: name("f"), tick: Timestamp(tick) }).unwrap();
        world.catalog.unfinished_plans().count()
    };
    assert_eq!(plans_after(&mut world, 1), 1);
    world.restart();
    assert_eq!([1, 2, 3].map(|tick| plans_after(&mut world, tick)), [1, 2, 2]);
}

#[test]
fn a_repeated_request_has_one_effect_even_across_a_restart() {
    let mut world = World::new();
    world.register(vec![function("f", &[], &[], &["t"])]).unwrap();
    let first = world.catalog.execute(Command::Trigger(name("f")), "id", world.now).unwrap();
    world.log.extend(first.record);
    world.restart();
    let again = world.catalog.execute(Command::Trigger(name("f")), "id", world.now).unwrap();
    assert_eq!((again.receipt, again.record), (first.receipt, None));
}

#[tokio::test]
async fn a_long_backlog_is_cut_between_plans_and_triggers_the_rest() {
    let mut world = World::new();
    let reader = function("reader", &["x@NEW", "y@NEW", "z@NEW"], &[], &["out"]);
    world.register(vec![function("writer", &[], &[], &["x", "y", "z"]), reader]).unwrap();
    let files: Vec<_> = (0..400).map(|plan| plan.to_string()).collect();
    for (plan, file) in files.iter().enumerate() {
        world.trigger(&name("writer"));
        let run = world.start_next().await;
        world.succeed(&run, &vec![Some(file.clone()); 3]).unwrap();
        if plan % 150 == 0 {
            world.seal_and_checkpoint(10).await;
        }
    }
    world.trigger(&name("reader"));
    for expected in [&files[..333], &files[333..]] {
        let run = world.start_next().await;
        assert_eq!(run.given(), [expected; 3]);
        world.succeed(&run, &[None]).unwrap();
    }
    assert_eq!(world.catalog.unfinished_plans().count(), 0);
}

#[test]
fn new_source_settings_close_the_open_batch() {
    let (mut world, epoch) = World::with_stream();
    let rows = vec![SourceRows { table: "t".into(), rows: rows("part") }];
    let ready = BatchReady { sequence: 1, rows, ..BatchReady::default() };
    world.execute(Command::StageRows { stream: name("feed"), epoch, ready }).unwrap();

    let mut definition = world.catalog.function(&name("feed")).unwrap().definition.clone();
    definition.code_hash.push('x');
    world.register(vec![Declared { name: name("feed"), definition: definition.clone() }]).unwrap();
    assert_eq!(world.batches_waiting(), 0);
    definition.stream.as_mut().unwrap().settings_json.push('x');
    world.register(vec![Declared { name: name("feed"), definition }]).unwrap();
    assert_eq!(world.batches_waiting(), 1);
}
