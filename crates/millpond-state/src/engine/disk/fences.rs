//! Which block of a table a key would be in, at twelve bytes a block.
//!
//! A fence is the [`head`] of a block's last key, after the prefix that all those keys share. That
//! settles the matter for most keys, and says so when it cannot.

use std::io::{self, Read, Write};
use std::ops::Range;

use lsm_tree::table::{BlockHandle, BlockOffset};

use super::read_array;
use crate::key::{common_prefix_len, head};

/// Fences are searched in groups of three cache lines.
const GROUP: usize = 16;

#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Fence {
    head: u64,
    /// Where the block ends in the file, and the next begins.
    end: u32,
}

pub(super) struct Fences {
    prefix: Box<[u8]>,
    fences: Vec<Fence>,
    /// The last head of each full group: small enough to stay in the processor's cache.
    groups: Vec<u64>,
}

impl Fences {
    pub(super) fn bytes_for(blocks: usize) -> usize {
        blocks * size_of::<Fence>() + blocks / GROUP * size_of::<u64>()
    }

    /// Prepares for a table with `blocks`, whose last key is `max_key`.
    pub(super) fn new(blocks: usize, max_key: &[u8]) -> Self {
        let (fences, groups) = (Vec::with_capacity(blocks), Vec::with_capacity(blocks / GROUP));
        Self { prefix: max_key.into(), fences, groups }
    }

    /// Adds the next block, which ends with `last_key` at offset `end`.
    pub(super) fn push(&mut self, last_key: &[u8], end: u32) {
        if self.fences.is_empty() {
            self.prefix = last_key[..common_prefix_len(last_key, &self.prefix)].into();
        }
        self.push_fence(Fence { head: head(&last_key[self.prefix.len()..]), end });
    }

    /// The blocks that might hold `key`. There are several only if its head equals a fence.
    pub(super) fn candidates(&self, key: &[u8]) -> Range<usize> {
        let Some(rest) = key.strip_prefix(&*self.prefix) else {
            return 0..usize::from(key < &*self.prefix);
        };
        let head = head(rest);
        let skipped = self.groups.partition_point(|&last| last < head) * GROUP;
        let group = self.fences[skipped..].iter().take(GROUP);
        let first = skipped + group.filter(|fence| { fence.head } < head).count();
        let tied = match &self.fences[first..] {
            from @ [fence, ..] if { fence.head } == head => {
                from.partition_point(|fence| { fence.head } == head)
            }
            _ => 0,
        };
        first..self.fences.len().min(first + tied + 1)
    }

    pub(super) fn handle(&self, block: usize) -> BlockHandle {
        let start = block.checked_sub(1).map_or(0, |previous| self.fences[previous].end);
        BlockHandle::new(BlockOffset(start.into()), self.fences[block].end - start)
    }

    pub(super) fn write(&self, out: &mut impl Write) -> io::Result<()> {
        out.write_all(&(self.prefix.len() as u16).to_le_bytes())?;
        self.fences.iter().try_for_each(|&Fence { head, end }| {
            out.write_all(&head.to_le_bytes())?;
            out.write_all(&end.to_le_bytes())
        })
    }

    pub(super) fn read(input: &mut impl Read, blocks: usize, max_key: &[u8]) -> io::Result<Self> {
        let prefix_len = u16::from_le_bytes(read_array(input)?);
        let prefix = max_key.get(..prefix_len.into()).ok_or(io::ErrorKind::InvalidData)?;
        let mut fences = Self::new(blocks, prefix);
        for _ in 0..blocks {
            let head = u64::from_le_bytes(read_array(input)?);
            fences.push_fence(Fence { head, end: u32::from_le_bytes(read_array(input)?) });
        }
        Ok(fences)
    }

    fn push_fence(&mut self, fence: Fence) {
        self.fences.push(fence);
        if self.fences.len().is_multiple_of(GROUP) {
            self.groups.push(fence.head);
        }
    }
}
