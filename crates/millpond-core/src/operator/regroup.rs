//! A table's updates on their way to another key's aggregate.

use std::sync::Arc;

use millpond_codec::{Codec, CodecError, Encoded, Headers};

use super::{Next, Observer, StepId, Update};
use crate::error::Outcome;
use crate::store::Scratch;
use crate::task::Context;

/// What to take out of an aggregate, and what to put in.
pub(crate) struct Delta<V> {
    pub(crate) old: Option<V>,
    pub(crate) new: Option<V>,
}

pub(crate) struct Regroup<K2, V2, Select> {
    pub(crate) step: StepId,
    pub(crate) select: Arc<Select>,
    pub(crate) next: Next<K2, Delta<V2>>,
}

impl<K, V, K2: PartialEq, V2, Select> Observer<K, V> for Regroup<K2, V2, Select>
where
    Select: Fn(&K, &V) -> (K2, V2) + Send + Sync,
{
    fn changed(&self, cx: &mut Context<'_>, key: &K, update: Update<'_, V>) -> Outcome {
        if !update.is_latest {
            return Ok(());
        }
        cx.enter(self.step);
        let [mut new, old] = [update.new, update.old].map(|it| it.map(|it| (self.select)(key, it)));
        if let Some((group, old)) = old {
            let staying = new.take_if(|(new_group, _)| *new_group == group).map(|(_, new)| new);
            self.next.push(cx, group, Delta { old: Some(old), new: staying })?;
        }
        new.map_or(Ok(()), |(group, new)| {
            self.next.push(cx, group, Delta { old: None, new: Some(new) })
        })
    }
}

/// Java's bytes: the old value and `00`, the new one and `01`, or the new one's length, both and `02`.
pub(crate) struct DeltaCodec<V>(pub(crate) Arc<dyn Codec<V>>);

impl<V: 'static> Codec<Delta<V>> for DeltaCodec<V> {
    fn encode(
        &self,
        delta: &Delta<V>,
        out: &mut Vec<u8>,
        headers: &mut Headers,
    ) -> Result<Encoded, CodecError> {
        let mut encode = |value: &Option<V>| {
            let (Some(value), mut bytes) = (value, Scratch::new()) else { return Ok(None) };
            let is_there = !self.0.is_absent(value);
            // A value such as `()` is null and yet counts, so it is written as no bytes.
            if self.0.encode(value, &mut bytes, headers)? == Encoded::Null {
                bytes.clear();
            }
            Ok(is_there.then_some(bytes))
        };
        let (new, old) = (encode(&delta.new)?, encode(&delta.old)?);
        let tag = match (&new, &old) {
            (None, None) => return Ok(Encoded::Null),
            (None, Some(_)) => 0,
            (Some(_), None) => 1,
            (Some(new), Some(_)) => {
                millpond_batch::varint::push(out, new.len() as i64);
                2
            }
        };
        [new, old].iter().flatten().for_each(|bytes| out.extend_from_slice(bytes));
        out.push(tag);
        Ok(Encoded::Bytes)
    }

    fn decode(&self, bytes: Option<&[u8]>, headers: &Headers) -> Result<Delta<V>, CodecError> {
        let malformed = || CodecError::new("it is not the update of a regrouped table");
        let (new, old) = bytes.map_or(Some((None, None)), split_delta).ok_or_else(malformed)?;
        let decode = |it: Option<&[u8]>| it.map(|it| self.0.decode(Some(it), headers)).transpose();
        Ok(Delta { new: decode(new)?, old: decode(old)? })
    }

    fn is_absent(&self, delta: &Delta<V>) -> bool {
        delta.old.is_none() && delta.new.is_none()
    }
}

/// The new value and the old.
type Halves<'a> = (Option<&'a [u8]>, Option<&'a [u8]>);

fn split_delta(bytes: &[u8]) -> Option<Halves<'_>> {
    // The tags from 3 on follow a byte that says whether this is the latest version.
    let (mut body, tag) = match bytes {
        [body @ .., tag @ 0..3] => (body, *tag),
        [body @ .., _, tag @ 3..6] => (body, tag - 3),
        _ => return None,
    };
    Some(match tag {
        0 => (None, Some(body)),
        1 => (Some(body), None),
        _ => {
            let new_bytes = usize::try_from(millpond_batch::varint::read(&mut body)?).ok()?;
            let (new, old) = body.split_at_checked(new_bytes)?;
            (Some(new), Some(old))
        }
    })
}
