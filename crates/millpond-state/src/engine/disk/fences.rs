//! Which block of a table a key would be in, at twelve bytes a block.
//!
//! A fence is the [`head`] of a block's last key, after the prefix that all those keys share. That
//! settles the matter for most keys, and says so when it cannot.

use std::io::{self, Read, Write};
use std::ops::Range;

use lsm_tree::table::{BlockHandle, BlockOffset};

use super::read_array;
use super::region::Region;
use crate::key::{HEAD_BYTES, common_prefix_len, head};

/// Fences are searched in groups of three cache lines.
const GROUP: usize = 16;

/// A head, and then the offset where the block ends and the next begins.
type Fence = [u8; HEAD_BYTES + size_of::<u32>()];

pub(super) struct Fences {
    prefix: Box<[u8]>,
    fences: Region,
    /// The last head of each full group: small enough to stay in the processor's cache.
    groups: Vec<u64>,
}

impl Fences {
    pub(super) fn bytes_for(blocks: usize) -> usize {
        blocks * size_of::<Fence>() + blocks / GROUP * size_of::<u64>()
    }

    /// Prepares for a table with `blocks`, whose last key is `max_key`.
    pub(super) fn new(blocks: usize, max_key: &[u8]) -> Self {
        let fences = Region::zeroed(blocks * size_of::<Fence>());
        Self { prefix: max_key.into(), fences, groups: Vec::with_capacity(blocks / GROUP) }
    }

    /// Notes that `block` ends with `last_key` at offset `end`. Blocks must come in order.
    pub(super) fn set(&mut self, block: usize, last_key: &[u8], end: u32) {
        if block == 0 {
            self.prefix = last_key[..common_prefix_len(last_key, &self.prefix)].into();
        }
        let head = head(&last_key[self.prefix.len()..]);
        let fence: &mut Fence = &mut self.fences.as_chunks_mut().0[block];
        fence[..HEAD_BYTES].copy_from_slice(&head.to_be_bytes());
        fence[HEAD_BYTES..].copy_from_slice(&end.to_be_bytes());
        if (block + 1).is_multiple_of(GROUP) {
            self.groups.push(head);
        }
    }

    /// The blocks that might hold `key`. There are several only if its head equals a fence.
    pub(super) fn candidates(&self, key: &[u8]) -> Range<usize> {
        let Some(rest) = key.strip_prefix(&*self.prefix) else {
            return 0..usize::from(key < &*self.prefix);
        };
        let (fences, wanted) = (self.fences(), head(rest));
        let skipped = self.groups.partition_point(|&last| last < wanted) * GROUP;
        let group = fences[skipped..].iter().take(GROUP);
        let first = skipped + group.filter(|&fence| head(fence) < wanted).count();
        let is_tied = |fence: &Fence| head(fence) == wanted;
        let tied = match fences.get(first) {
            Some(fence) if is_tied(fence) => fences[first..].partition_point(is_tied),
            _ => 0,
        };
        first..fences.len().min(first + tied + 1)
    }

    pub(super) fn handle(&self, block: usize) -> BlockHandle {
        let end_of = |block: usize| {
            let [.., a, b, c, d] = self.fences()[block];
            u32::from_be_bytes([a, b, c, d])
        };
        let start = block.checked_sub(1).map_or(0, end_of);
        BlockHandle::new(BlockOffset(start.into()), end_of(block) - start)
    }

    pub(super) fn write(&self, out: &mut impl Write) -> io::Result<()> {
        out.write_all(&(self.prefix.len() as u16).to_be_bytes())?;
        out.write_all(&self.fences)
    }

    pub(super) fn read(input: &mut impl Read, blocks: usize, max_key: &[u8]) -> io::Result<Self> {
        let prefix_len = u16::from_be_bytes(read_array(input)?);
        let prefix = max_key.get(..prefix_len.into()).ok_or(io::ErrorKind::InvalidData)?;
        let mut this = Self::new(blocks, prefix);
        input.read_exact(&mut this.fences)?;
        let (groups, _) = this.fences().as_chunks::<GROUP>();
        this.groups = groups.iter().map(|[.., last]| head(last)).collect();
        Ok(this)
    }

    fn fences(&self) -> &[Fence] {
        self.fences.as_chunks().0
    }
}
