//! The file that says which tables make up a tree, and how far they go.
//!
//! Replacing it is what makes an ingestion, a step of a merge or a drop happen. Numbers are
//! big-endian, and a list or a string of bytes is led by its length in four bytes.
//!
//! ```text
//! manifest = marker:bytes [tier] xxh3:u64
//! tier     = run 0:u8 | run 1:u8 [run] from:bytes
//! run      = [number:u64 checksum:u128 latest:i64 [hash:u64 time:i64 is_tombstone:u8]]
//! ```

use std::fs;
use std::io::{self, ErrorKind::InvalidData};
use std::path::Path;
use std::sync::Arc;

use lsm_tree::{Checksum, Slice};
use xxhash_rust::xxh3::xxh3_64;

use super::folder::Folder;
use super::layout::{Layout, Pending, Tier};
use super::read_array;
use super::run::Run;
use super::sample::{Pick, Sample};
use super::table::Table;
use crate::error::Context;
use crate::{Marker, Result, checked_file};

const FILE_NAME: &str = "manifest";

pub(super) fn write(dir: &Path, layout: &Layout) -> Result<()> {
    let mut out = Encoder(Vec::new());
    out.bytes(&layout.marker.map(Marker::encode).unwrap_or_default());
    out.list(&layout.tiers, Encoder::tier);
    out.put(xxh3_64(&out.0).to_be_bytes());
    checked_file::replace(&dir.join(FILE_NAME), &out.0)
}

/// Reads the manifest, and opens the tables that it lists.
pub(super) fn read(folder: &Arc<Folder>) -> Result<Layout> {
    let path = folder.path.join(FILE_NAME);
    let contents = read_checked(&path).context("read", &path)?;
    let mut input = Decoder { rest: &contents, folder };
    let marker = match input.bytes().context("read", &path)? {
        [] => None,
        bytes => Some(Marker::decode(bytes, &path)?),
    };
    Ok(Layout::new(marker, input.list(Decoder::tier).context("open", &folder.path)?))
}

fn read_checked(path: &Path) -> lsm_tree::Result<Vec<u8>> {
    let mut bytes = fs::read(path)?;
    match bytes.split_last_chunk() {
        Some((body, checksum)) if xxh3_64(body).to_be_bytes() == *checksum => {
            bytes.truncate(body.len());
            Ok(bytes)
        }
        _ => Err(io::Error::new(InvalidData, "its checksum is wrong").into()),
    }
}

struct Encoder(Vec<u8>);

impl Encoder {
    fn tier(&mut self, Tier { run, pending }: &Tier) {
        self.run(run);
        self.put([pending.is_some().into()]);
        if let Some(Pending { runs, from }) = pending {
            self.list(runs, Self::run);
            self.bytes(from);
        }
    }

    fn run(&mut self, run: &Run) {
        self.list(run.tables(), |out, table| {
            out.put(table.number().to_be_bytes());
            out.put(table.checksum().into_u128().to_be_bytes());
            out.put(table.sample.latest.to_be_bytes());
            out.list(&table.sample.picks, Self::pick);
        });
    }

    fn pick(&mut self, pick: &Pick) {
        self.put(pick.hash.to_be_bytes());
        self.put(pick.time.to_be_bytes());
        self.put([pick.is_tombstone.into()]);
    }

    fn bytes(&mut self, bytes: &[u8]) {
        self.list(bytes, |out, &byte| out.put([byte]));
    }

    fn list<T>(&mut self, items: &[T], put_item: impl Fn(&mut Self, &T)) {
        self.put((items.len() as u32).to_be_bytes());
        items.iter().for_each(|item| put_item(self, item));
    }

    fn put<const N: usize>(&mut self, bytes: [u8; N]) {
        self.0.extend(bytes);
    }
}

struct Decoder<'a> {
    rest: &'a [u8],
    folder: &'a Arc<Folder>,
}

impl<'a> Decoder<'a> {
    fn tier(&mut self) -> lsm_tree::Result<Tier> {
        let run = self.run()?;
        let pending = match self.take()? {
            [0] => None,
            _ => Some(Pending { runs: self.list(Self::run)?, from: Slice::new(self.bytes()?) }),
        };
        Ok(Tier { run, pending })
    }

    fn run(&mut self) -> lsm_tree::Result<Run> {
        self.list(|input| {
            let number = u64::from_be_bytes(input.take()?);
            let checksum = Checksum::from_raw(u128::from_be_bytes(input.take()?));
            let latest = i64::from_be_bytes(input.take()?);
            let sample = Sample { latest, picks: input.list(Self::pick)? };
            Table::open(input.folder, number, checksum, sample).map(Arc::new)
        })
    }

    fn pick(&mut self) -> lsm_tree::Result<Pick> {
        Ok(Pick {
            hash: u64::from_be_bytes(self.take()?),
            time: i64::from_be_bytes(self.take()?),
            is_tombstone: self.take()? != [0],
        })
    }

    fn bytes(&mut self) -> lsm_tree::Result<&'a [u8]> {
        let len = u32::from_be_bytes(self.take()?) as usize;
        Ok(self.rest.split_off(..len).ok_or(io::Error::from(InvalidData))?)
    }

    fn list<T, L: FromIterator<T>>(
        &mut self,
        take_item: impl Fn(&mut Self) -> lsm_tree::Result<T>,
    ) -> lsm_tree::Result<L> {
        (0..u32::from_be_bytes(self.take()?)).map(|_| take_item(self)).collect()
    }

    fn take<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        read_array(&mut self.rest)
    }
}
