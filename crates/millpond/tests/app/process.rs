//! Real processes that are killed or signalled. A restart must wait for no timeout.

use millpond::Event;
use millpond_broker::{Action, ApiKey, Gate};

use crate::harness::*;

fn main() -> millpond::Result<()> {
    let app = child_app(numbering)?;
    let report = |event: &Event| {
        if let Event::StateChanged { to, .. } = event {
            // A listener that is slower than the stop must still hear of it.
            std::thread::sleep(millis(30));
            eprintln!("now {to:?}");
        }
    };
    app.on_event(report).run()
}

/// Holds the next request of one kind that the application sends, before or after it is applied.
fn hold_next(kafka: &Kafka, api: ApiKey, hold: fn(Gate) -> Action) -> Gate {
    let gate = Gate::new();
    let mut action = Some(hold(gate.clone()));
    kafka.broker().intercept(move |request| {
        let is_wanted = request.api == api && request.client_id != "harness";
        action.take_if(|_| is_wanted).unwrap_or(Action::Pass)
    });
    gate
}

const BEFORE_AND_AFTER: [fn(Gate) -> Action; 2] = [Action::HoldRequest, Action::HoldReply];

fn kill_at_each_step(program: &Program, kafka: &Kafka, steps: &[ApiKey]) {
    let variables = kafka.variables(numbering);
    let mut child = program.spawn(&variables);
    kafka.send_keys(20);
    kafka.wait_until_consumed();
    for (&step, hold) in steps.iter().flat_map(|step| BEFORE_AND_AFTER.map(|hold| (step, hold))) {
        let gate = hold_next(kafka, step, hold);
        kafka.send_keys(20);
        assert!(gate.wait_until_reached(DEADLINE), "{step:?}");
        child.kill();
        child = program.spawn(&variables);
        kafka.send_keys(20);
        kafka.wait_until_consumed();
        // The dead process's request arrives late.
        gate.release();
        assert!(gate.wait_until_applied(DEADLINE), "{step:?}");
        kafka.assert_numbered();
    }
    assert_eq!(kafka.broker().open_transactions(), [""; 0]);
}

#[test]
fn a_kill_at_each_step_of_a_version_1_commit_changes_no_result() {
    use ApiKey::*;
    let steps = [AddPartitionsToTxn, Produce, AddOffsetsToTxn, TxnOffsetCommit, EndTxn];
    kill_at_each_step(&Program::new(main), &Kafka::with_transaction_version(1, 2), &steps);
}

#[test]
fn a_kill_at_each_step_of_a_version_2_commit_changes_no_result() {
    let steps = [ApiKey::Produce, ApiKey::TxnOffsetCommit, ApiKey::EndTxn];
    kill_at_each_step(&Program::new(main), &Kafka::with_transaction_version(2, 2), &steps);
}

#[test]
fn a_kill_at_each_step_of_a_start_changes_no_result() {
    use ApiKey::*;
    let program = Program::new(main);
    let kafka = Kafka::embedded(2);
    let variables = kafka.variables(numbering);
    kafka.send_keys(2_000);
    kafka.run(numbering, &kafka.config());
    // The first fetch is the restore's.
    for step in [Fetch, DescribeConfigs, SyncGroup, Fetch] {
        let gate = hold_next(&kafka, step, Action::HoldReply);
        kafka.send_keys(20);
        let child = program.spawn(&variables);
        assert!(gate.wait_until_reached(DEADLINE), "{step:?}");
        child.kill();
        gate.release();
    }
    let _child = program.spawn(&variables);
    kafka.wait_until_consumed();
    kafka.assert_numbered();
}

#[test]
fn a_kill_during_a_stop_changes_no_result() {
    let program = Program::new(main);
    let kafka = Kafka::embedded(2);
    let variables = kafka.variables(numbering);
    for hold in BEFORE_AND_AFTER {
        let child = program.spawn(&variables);
        kafka.send_keys(500);
        kafka.wait_until_consumed();
        let gate = hold_next(&kafka, ApiKey::LeaveGroup, hold);
        child.signal("TERM");
        assert!(gate.wait_until_reached(DEADLINE));
        child.kill();
    }
    let _child = program.spawn(&variables);
    kafka.send_keys(500);
    kafka.wait_until_consumed();
    kafka.assert_numbered();
}

#[test]
fn kills_under_load_change_no_result() {
    let program = Program::new(main);
    let kafka = Kafka::any(3);
    let variables = kafka.variables(numbering);
    kafka.under_load(|| {
        for _ in 0..3 {
            let child = program.spawn(&variables);
            kafka.wait_until_consumed();
            kafka.send_keys(20);
            kafka.wait_until_consumed();
            child.kill();
        }
    });
    let mut child = program.spawn(&variables);
    kafka.send_keys(20);
    kafka.wait_until_consumed();
    child.signal("INT");
    assert!(child.exit_status().success());
    kafka.assert_numbered();
}

#[test]
fn sigterm_commits_and_leaves() {
    let program = Program::new(main);
    let kafka = Kafka::any(1);
    let mut variables = kafka.variables(numbering);
    variables.push(("MILLPOND_COMMIT_INTERVAL_MS", FOR_EVER.as_millis().to_string()));
    variables.push(("MILLPOND_ERROR_POLICY", "skip".to_owned()));
    kafka.send([record("k", ""), record("k", ""), record("k", b"\xff")]);
    let mut child = program.spawn(&variables);
    // The program has set up no logging.
    wait_until("the last record is skipped", || child.stderr().contains("WARN"));
    assert_eq!(kafka.read("out"), []);
    child.signal("TERM");
    assert!(child.exit_status().success());
    assert_eq!(kafka.numbers(), rows([("k", [1, 2])]));
    assert_eq!(block_on(kafka.stranger("").describe()).unwrap(), []);
    assert_says(&child.stderr(), &["offset 2", "now Stopped"]);
    assert!(!child.stderr().contains("INFO"));
}

#[test]
fn a_program_that_fails_says_why_and_exits() {
    let program = Program::new(main);
    let kafka = Kafka::any(1);
    let disk = kafka.new_disk();
    let mut variables = kafka.variables(numbering);
    variables.push(("MILLPOND_STATE_DIR", disk.display().to_string()));
    std::fs::create_dir_all(disk.join(&kafka.id)).unwrap();
    std::fs::write(disk.join(&kafka.id).join("process-id"), "torn").unwrap();
    kafka.send([record("k", b"\xff")]);
    let mut child = program.spawn(&variables);
    assert_eq!(child.exit_status().code(), Some(1));
    assert_says(&child.stderr(), &["damaged process id", "Error: the value", "now Failed"]);
}

#[test]
fn a_second_signal_skips_the_handover() {
    let program = Program::new(main);
    let kafka = Kafka::embedded(1);
    let mut variables = kafka.variables(numbering);
    variables.push(("MILLPOND_HANDOVER_TIMEOUT_MS", FOR_EVER.as_millis().to_string()));
    let mut child = program.spawn(&variables);
    kafka.send_keys(100);
    kafka.wait_until_consumed();
    let heir = kafka.start(numbering, &kafka.config().acceptable_recovery_lag(0));
    heir.wait_for_tasks(0, 0);
    let gate = kafka.hold(ApiKey::Fetch, CHANGELOG);
    child.signal("TERM");
    assert!(gate.wait_until_reached(DEADLINE));
    child.signal("INT");
    assert!(child.exit_status().success());
    gate.release();
    kafka.send_keys(100);
    heir.drain();
    kafka.assert_numbered();
}

#[test]
fn at_least_once_may_repeat_work_after_a_kill_but_loses_none() {
    let program = Program::new(main);
    let kafka = Kafka::embedded(1);
    let mut variables = kafka.variables(numbering);
    variables.push(("MILLPOND_PROCESSING_GUARANTEE", "at_least_once".to_owned()));
    let mut child = program.spawn(&variables);
    kafka.send_keys(1);
    kafka.wait_until_consumed();
    // After the output, and then after the changelog too.
    let steps: [(_, fn(_) -> _); 2] =
        [(ApiKey::Produce, Action::HoldReply), (ApiKey::OffsetCommit, Action::HoldRequest)];
    for (step, hold) in steps {
        let gate = hold_next(&kafka, step, hold);
        kafka.send_keys(1);
        assert!(gate.wait_until_reached(DEADLINE), "{step:?}");
        child.kill();
        child = program.spawn(&variables);
        kafka.wait_until_consumed();
    }
    assert_eq!(kafka.numbers(), rows([("k0", [1, 2, 2, 3, 4])]));
}
