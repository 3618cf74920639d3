//! Sorting all of a buffer's entries at once.

use super::arena::{Address, Arena};
use crate::key::{HEAD_BYTES, common_prefix_len, head};

/// The scratch memory that sorting takes for each entry.
pub(super) const SORT_BYTES_PER_ENTRY: usize = size_of::<Place>();

/// So many entries are loaded together, so that their cache misses overlap.
const READ_AHEAD: usize = 32;

#[derive(Clone, Copy)]
struct Place {
    head: u64,
    address: Address,
}

/// The addresses of the `len` entries of `arena`, in the order of their keys.
pub(super) fn addresses(arena: &Arena, len: usize) -> impl Iterator<Item = Address> {
    let mut places = Vec::with_capacity(len);
    places.extend(arena.iter().map(|(address, change)| Place { head: head(change.key), address }));
    sort(arena, &mut places);
    (0..places.len()).map(move |next| {
        if next.is_multiple_of(READ_AHEAD) {
            places[next..].iter().take(READ_AHEAD).for_each(|place| arena.touch(place.address));
        }
        places[next].address
    })
}

/// Sorts by heads, and then each group of equal heads by the next bytes that differ, so that
/// comparisons stay out of the arena however long a prefix the keys share.
fn sort(arena: &Arena, places: &mut [Place]) {
    // A stack of our own, since keys could be chosen to recurse thousands of times.
    let mut groups = vec![(places, 0)];
    while let Some((group, depth)) = groups.pop() {
        group.sort_unstable_by_key(|place| place.head);
        for tied in group.chunk_by_mut(|a, b| a.head == b.head).filter(|tied| tied.len() > 1) {
            if let Some(depth) = break_tie(arena, tied, depth + HEAD_BYTES) {
                groups.push((tied, depth));
            }
        }
    }
}

/// Orders keys that agree on `depth` bytes, or gives them new heads and returns where those start.
fn break_tie(arena: &Arena, tied: &mut [Place], depth: usize) -> Option<usize> {
    const FEW: usize = 16;
    let key = |place: &Place| arena.get(place.address).key;
    let rest = |place: &Place| key(place).get(depth..).unwrap_or_default();
    // Heads cannot tell a key that has ended from one that goes on with zeros.
    if tied.len() <= FEW || tied.iter().all(|place| rest(place).is_empty()) {
        tied.sort_unstable_by_key(key);
        return None;
    }
    let first = rest(&tied[0]);
    let shared = tied.iter().fold(first.len(), |n, at| common_prefix_len(&first[..n], rest(at)));
    for place in tied {
        place.head = head(&rest(place)[shared..]);
    }
    Some(depth + shared)
}
