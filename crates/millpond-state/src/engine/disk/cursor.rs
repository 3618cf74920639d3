//! Reading a span of one run, a block at a time.

use std::ops::Bound::{Excluded, Included, Unbounded};
use std::ops::Range;

use lsm_tree::table::DataBlock;
use lsm_tree::table::util::SliceIndexes;
use lsm_tree::{InternalValue, Slice};

use super::run::Run;
use super::span::Span;
use super::table::join_key;
use crate::direction::Direction::{self, Backward, Forward};

type Item = lsm_tree::Result<InternalValue>;

/// Yields values and tombstones. It reads nothing until it is asked for one.
pub(super) struct Cursor {
    run: Run,
    span: Span,
    /// The tables not yet begun.
    tables: Range<usize>,
    source: Source,
    /// What is left of the last block read, with the next entry last.
    entries: Vec<InternalValue>,
    key: Vec<u8>,
}

/// What is left of a table.
enum Source {
    Blocks {
        table: usize,
        blocks: Range<usize>,
    },
    /// For a table whose fences are missing or of no help.
    Indexed(Box<dyn DoubleEndedIterator<Item = Item> + Send>),
}

impl Source {
    const EMPTY: Self = Self::Blocks { table: 0, blocks: 0..0 };
}

impl Cursor {
    pub(super) fn new(run: Run, tables: Range<usize>, span: Span) -> Self {
        Self { run, span, tables, source: Source::EMPTY, entries: Vec::new(), key: Vec::new() }
    }

    fn begin(&mut self, number: usize) {
        let table = &self.run.tables()[number];
        self.source = match table.blocks_from(self.span.near_and_far().0, self.span.direction) {
            Some(blocks) => Source::Blocks { table: number, blocks },
            None => Source::Indexed(Box::new(table.range(self.span.range.clone()))),
        };
    }

    fn unpack(&mut self, block: &DataBlock) {
        let (direction, (near, far)) = (self.span.direction, self.span.near_and_far());
        let mut items = block.iter();
        // These say whether the very key was found, and leave the iterator in place either way.
        match (near, direction) {
            (Included(key), Forward) => _ = items.seek(key),
            (Excluded(key), Forward) => _ = items.seek_exclusive(key),
            (Included(key), Backward) => _ = items.seek_upper(key),
            (Excluded(key), Backward) => _ = items.seek_upper_exclusive(key),
            (Unbounded, _) => {}
        }
        while let Some(item) = next_of(&mut items, direction) {
            join_key(&mut self.key, block, &item);
            if direction.is_past(&self.key, far) {
                (self.tables, self.source) = (0..0, Source::EMPTY);
                break;
            }
            let value =
                item.value.map_or(&[][..], |SliceIndexes(from, to)| &block.as_slice()[from..to]);
            let (key, value) = (Slice::new(&self.key), Slice::new(value));
            self.entries.push(InternalValue::from_components(key, value, 0, item.value_type));
        }
        self.entries.reverse();
    }
}

impl Iterator for Cursor {
    type Item = Item;

    fn next(&mut self) -> Option<Item> {
        let direction = self.span.direction;
        while self.entries.is_empty() {
            match &mut self.source {
                Source::Blocks { table, blocks } => {
                    if let Some(block) = next_of(blocks, direction) {
                        match self.run.tables()[*table].block(block) {
                            Ok(block) => self.unpack(&block),
                            Err(error) => return Some(Err(error)),
                        }
                        continue;
                    }
                }
                Source::Indexed(entries) => {
                    if let Some(entry) = next_of(entries, direction) {
                        return Some(entry);
                    }
                }
            }
            let table = next_of(&mut self.tables, direction)?;
            self.begin(table);
        }
        self.entries.pop().map(Ok)
    }
}

fn next_of<I: DoubleEndedIterator>(items: &mut I, direction: Direction) -> Option<I::Item> {
    match direction {
        Forward => items.next(),
        Backward => items.next_back(),
    }
}
