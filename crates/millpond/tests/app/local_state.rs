//! The state directory: what it saves, and that losing it costs only a restore.

use std::fs;
use std::path::{Path, PathBuf};

use millpond::{ErrorKind, State};

use crate::harness::*;

fn files_under(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten().map(|it| it.path());
    entries.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

#[test]
fn a_restart_on_the_same_disk_restores_no_rows() {
    let kafka = Kafka::any(2);
    let config = kafka.config();
    kafka.send_keys(500);
    let first = kafka.run(numbering, &config);
    kafka.send_keys(500);
    let second = kafka.run(numbering, &config);
    assert!(second.restored() <= 2, "only each partition's last transaction marker is passed");
    assert_eq!(first.instance_id(), second.instance_id());
    kafka.assert_numbered();
}

#[test]
fn a_store_in_memory_is_restored_at_every_start() {
    let kafka = Kafka::any(2);
    let (disk, build) = (kafka.new_disk(), numbering_in(COUNTS.in_memory()));
    let config = kafka.config().state_dir(&disk);
    kafka.send_keys(100);
    kafka.run(&build, &config);
    kafka.send_keys(100);
    assert!(kafka.run(&build, &config).restored() >= 100);
    kafka.assert_numbered();
    assert_eq!(files_under(&disk.join(&kafka.id).join("stores")), [""; 0].map(PathBuf::from));
}

#[test]
fn a_store_with_no_changelog_is_whole_or_empty_but_never_stale() {
    let kafka = Kafka::any(1);
    let build = numbering_in(COUNTS.lose_rows_on_crash_or_move());
    let (a, b) = (kafka.config(), kafka.config());
    for config in [&a, &a, &b, &a] {
        kafka.send_keys(1);
        kafka.run(&build, config);
    }
    assert_eq!(kafka.numbers(), rows([("k0", [1, 2, 1, 1])]));
    assert!(block_on(kafka.client.topics(&[kafka.name(CHANGELOG)])).unwrap().is_empty());
}

#[test]
fn damage_to_any_one_file_costs_a_restore_and_nothing_else() {
    let kafka = Kafka::any(1);
    let disk = kafka.new_disk();
    let config = kafka.config().state_dir(&disk);
    kafka.send_keys(200);
    kafka.run(numbering, &config);
    let flip = |bytes: &mut Vec<u8>| bytes.iter_mut().step_by(50).for_each(|byte| *byte ^= 0x55);
    let tear = |bytes: &mut Vec<u8>| bytes.truncate(bytes.len() / 2);
    let mut restored = 0;
    for index in 0..files_under(&disk).len() {
        let mut files = files_under(&disk);
        files.sort();
        let file = &files[index % files.len()];
        let mut bytes = fs::read(file).unwrap();
        [flip, tear][index % 2](&mut bytes);
        fs::write(file, bytes).unwrap();
        kafka.send_keys(200);
        restored += kafka.run(numbering, &config).restored();
    }
    assert!(restored >= 200, "some damage was to a store");
    kafka.assert_numbered();
}

#[test]
fn a_directory_in_use_is_refused_to_a_start_and_to_a_clean_up() {
    let kafka = Kafka::any(1);
    let disk = kafka.new_disk();
    let config = kafka.config().state_dir(&disk);
    let instance = kafka.start(numbering, &config);
    let second = kafka.app(numbering, &config);
    for error in [second.clean_up().unwrap_err(), second.start().unwrap_err()] {
        let phrases = [disk.to_str().unwrap(), "in use", "a state directory of its own"];
        assert_error(&error, ErrorKind::State, &phrases);
    }
    instance.reach(State::CaughtUp);
}

#[test]
fn a_file_in_place_of_the_directory_is_named() {
    let kafka = Kafka::embedded(1);
    let disk = kafka.new_disk();
    fs::write(&disk, "").unwrap();
    let error = kafka.app(numbering, &kafka.config().state_dir(&disk)).start().unwrap_err();
    assert_error(&error, ErrorKind::State, &["cannot create", disk.to_str().unwrap()]);
}

#[cfg(unix)]
#[test]
fn the_directory_is_private_to_its_owner() {
    use std::os::unix::fs::PermissionsExt;
    let kafka = Kafka::any(1);
    let disk = kafka.new_disk();
    kafka.run(numbering, &kafka.config().state_dir(&disk));
    for directory in [disk.join(&kafka.id), disk.join(&kafka.id).join("stores"), disk] {
        assert_eq!(fs::metadata(directory).unwrap().permissions().mode() & 0o777, 0o700);
    }
}

#[test]
fn clean_up_erases_the_stores_and_changes_no_result() {
    let kafka = Kafka::any(2);
    let disk = kafka.new_disk();
    let config = kafka.config().state_dir(&disk);
    kafka.send_keys(100);
    kafka.run(numbering, &config);
    kafka.app(numbering, &config).clean_up().unwrap();
    assert!(files_under(&disk.join(&kafka.id).join("stores")).is_empty());
    kafka.send_keys(100);
    assert!(kafka.run(numbering, &config).restored() >= 100);
    kafka.assert_numbered();
}

#[test]
fn the_stores_of_a_task_that_has_left_go_after_the_cleanup_delay() {
    let kafka = Kafka::any(2);
    let (patient_disk, hasty_disk) = (kafka.new_disk(), kafka.new_disk());
    let stores = |disk: &Path| {
        fs::read_dir(disk.join(&kafka.id).join("stores/counts")).map_or(0, Iterator::count)
    };
    kafka.send_keys(100);
    let patient = kafka.config().state_dir(&patient_disk);
    let hasty = kafka.config().state_dir(&hasty_disk).state_cleanup_delay(millis(200));
    for config in [&patient, &hasty] {
        kafka.run(numbering, config);
    }
    assert_eq!((stores(&patient_disk), stores(&hasty_disk)), (2, 2));

    let instances = [&patient, &hasty].map(|config| kafka.start(numbering, config));
    instances.iter().for_each(|instance| instance.wait_for_tasks(1, 0));
    wait_until("the unused store is gone", || stores(&hasty_disk) == 1);
    assert_eq!(stores(&patient_disk), 2);
    kafka.send_keys(100);
    instances[0].drain();
    kafka.assert_numbered();
}
