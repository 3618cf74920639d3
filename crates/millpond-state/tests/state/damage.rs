//! Damaged files cost a restore, and nothing else: never a wrong answer, a panic or a stuck store.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use millpond_state::*;
use tempfile::TempDir;

use crate::support::*;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    Unharmed,
    WipedAtOpen,
    FoundByRead,
}

/// A closed store of two runs, and a copy of its files to put back after each experiment.
struct Specimen {
    dir: TempDir,
    expected: Contents,
    files: Vec<(PathBuf, Vec<u8>)>,
}

impl Specimen {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let mut store = open(&on_disk(dir.path()));
        (0..20).for_each(|n| store.put(&[n], &[1; 100]).unwrap());
        spill(&mut store, 1).unwrap();
        (10..30).for_each(|n| store.put(&[n], &[2; 100]).unwrap());
        store.delete(&[3]).unwrap();
        spill(&mut store, 2).unwrap();
        let expected = contents(&mut store);
        let paths = files(&dir.path().join("stores")).into_iter();
        let files = paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect();
        Self { dir, expected, files }
    }

    fn store_dir(&self) -> PathBuf {
        self.dir.path().join("stores/store/0")
    }

    fn after(&self, harm: impl FnOnce()) -> Outcome {
        fs::remove_dir_all(self.store_dir()).unwrap();
        for (path, bytes) in &self.files {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, bytes).unwrap();
        }
        harm();

        let mut store = open(&on_disk(self.dir.path()));
        if store.marker().is_none() {
            assert!(contents(&mut store).is_empty());
            return Outcome::WipedAtOpen;
        }
        assert_eq!(store.marker(), Some(marker(2)));
        let Err(error) = self.read_everything(&mut store) else { return Outcome::Unharmed };
        assert!(error.is_damage(), "{error}");
        drop(store);
        // A new engine, as after a restart: the finding must have been recorded on disk.
        assert_eq!(open(&on_disk(self.dir.path())).marker(), None);
        Outcome::FoundByRead
    }

    fn read_everything(&self, store: &mut Store) -> Result<()> {
        for key in (0..32).map(|n| vec![n]) {
            assert_eq!(store.get(&key)?, self.expected.get(&key).map(Vec::as_slice));
        }
        assert_eq!(store.scan(..).collect::<Result<Contents>>()?, self.expected);
        Ok(())
    }
}

fn is_summary(path: &Path) -> bool {
    path.parent().unwrap().ends_with("summaries")
}

#[test]
fn a_flipped_bit_in_any_file_is_found_or_harmless() {
    let specimen = Specimen::new();
    let mut rng = fastrand::Rng::with_seed(1);
    let mut outcomes = BTreeSet::new();
    for (path, bytes) in &specimen.files {
        for _ in 0..(bytes.len() / 40).max(10) {
            let (mut flipped, at) = (bytes.clone(), rng.usize(..bytes.len()));
            flipped[at] ^= 1 << rng.u8(..8);
            let outcome = specimen.after(|| fs::write(path, flipped).unwrap());
            assert!(!is_summary(path) || outcome == Outcome::Unharmed);
            outcomes.insert(outcome);
        }
    }
    assert_eq!(outcomes.len(), 3, "{outcomes:?}");
}

#[test]
fn a_missing_or_truncated_file_wipes_the_store_unless_it_can_be_rebuilt() {
    let specimen = Specimen::new();
    for (path, bytes) in &specimen.files {
        let expected = if is_summary(path) { Outcome::Unharmed } else { Outcome::WipedAtOpen };
        assert_eq!(specimen.after(|| fs::remove_file(path).unwrap()), expected, "{path:?}");
        for len in [0, 7, bytes.len() / 2] {
            let outcome = specimen.after(|| fs::write(path, &bytes[..len]).unwrap());
            assert_eq!(outcome, expected, "{path:?} cut to {len}");
        }
    }
}

#[test]
fn a_huge_count_of_sections_is_not_allocated() {
    let specimen = Specimen::new();
    for (path, bytes) in &specimen.files {
        if let Some(at) = bytes.windows(4).rposition(|magic| magic == b"TOC!") {
            let mut flipped = bytes.clone();
            flipped[at + 7] ^= 0x80;
            assert_eq!(specimen.after(|| fs::write(path, flipped).unwrap()), Outcome::WipedAtOpen);
        }
    }
}

#[test]
fn another_tables_summary_is_not_trusted() {
    let specimen = Specimen::new();
    let summaries = files(&specimen.store_dir().join("summaries"));
    let outcome = specimen.after(|| _ = fs::copy(&summaries[0], &summaries[1]).unwrap());
    assert_eq!(outcome, Outcome::Unharmed);
}

#[test]
fn damage_found_by_compaction_wipes_the_store() {
    let specimen = Specimen::new();
    let table = &files(&specimen.store_dir().join("tables"))[0];
    let mut bytes = fs::read(table).unwrap();
    bytes[1500] ^= 1;
    fs::write(table, bytes).unwrap();

    let mut store = open(&on_disk(specimen.dir.path()));
    let mut overwrite = |offset| {
        (0..30).try_for_each(|n| store.put(&[n], &[3; 100]))?;
        spill(&mut store, offset)
    };
    let error = (3..30).find_map(|offset| overwrite(offset).err()).unwrap();
    assert!(error.is_damage(), "{error}");
    drop(store);
    assert_eq!(open(&on_disk(specimen.dir.path())).marker(), None);
}

/// Writes a manifest whose checksum is right, whatever its `body`.
fn plant_manifest(store_dir: &Path, body: &[u8]) {
    let checksum = xxhash_rust::xxh3::xxh3_64(body).to_be_bytes();
    fs::write(store_dir.join("manifest"), [body, &checksum].concat()).unwrap();
}

#[test]
fn huge_lengths_in_a_manifest_are_not_allocated() {
    let specimen = Specimen::new();
    for body in [&[0xff; 4][..], &[0, 0, 0, 0, 0xff, 0xff, 0xff, 0xff]] {
        let outcome = specimen.after(|| plant_manifest(&specimen.store_dir(), body));
        assert_eq!(outcome, Outcome::WipedAtOpen);
    }
}

#[test]
fn another_table_in_a_tables_place_wipes_the_store() {
    let specimen = Specimen::new();
    let tables = files(&specimen.store_dir().join("tables"));
    let outcome = specimen.after(|| _ = fs::copy(&tables[0], &tables[1]).unwrap());
    assert_eq!(outcome, Outcome::WipedAtOpen);
}

#[test]
fn files_that_a_crash_left_unlisted_are_removed() {
    let specimen = Specimen::new();
    let strays = ["tables/2", "summaries/2"].map(|name| specimen.store_dir().join(name));
    let outcome =
        specimen.after(|| strays.iter().for_each(|path| fs::write(path, "torn").unwrap()));
    assert_eq!(outcome, Outcome::Unharmed);
    assert!(!strays.iter().any(|path| path.exists()));
}

#[test]
fn a_newer_format_is_refused_and_left_alone() {
    let newer = |path: PathBuf| {
        fs::write(path, format!("2\n{:016x}\n", xxhash_rust::xxh3::xxh3_64(b"2"))).unwrap();
    };
    let changes: [&dyn Fn(&Specimen); 3] = [
        &|specimen| newer(specimen.dir.path().join("layout")),
        &|specimen| newer(specimen.store_dir().join("format")),
        &|specimen| plant_manifest(&specimen.store_dir(), &[0, 0, 0, 1, 2]),
    ];
    for change in changes {
        let specimen = Specimen::new();
        change(&specimen);
        let tables = files(&specimen.store_dir().join("tables"));
        let opened = StateDir::lock(&specimen.dir).and_then(|dir| {
            let storage = Storage::new(Arc::new(DiskEngine::new(dir, MIB)), Arc::new(Inline), MIB);
            storage.open(&id(0), Residence::Disk)
        });
        assert!(matches!(opened, Err(Error::NewerFormat { found: 2, .. })), "{opened:?}");
        assert_eq!(files(&specimen.store_dir().join("tables")), tables);
    }
}
