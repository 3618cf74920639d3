//! Two tables joined by a key that the left one's rows hold, in Java's messages.
//!
//! A left row *subscribes* to its right row, through a topic placed like the right table. That side
//! *answers* at once, and again whenever its row changes, through a topic placed like the left one.
//! Each message carries a hash of the left value, so that an answer to an older value is dropped.
//!
//! An inner join is mostly not told that there is no right row. So if it drops an answer that did
//! say so, which may have been the deletion of its result, it asks again.

use std::mem;
use std::sync::Arc;

use millpond_codec::{Codec, CodecError, Headers, Part};

use crate::TaskError;
use crate::error::Outcome;
use crate::operator::{Next, Observer, Observers, Sink, Step, StepId, StoreLookup, Update, View};
use crate::sized::{self, read_fixed};
use crate::store::{Cursor, LoggedStore, Scratch, Staging, Write};
use crate::task::Context;

const HASH_SEED: u32 = 104_729;
/// In a message's first byte, beside its version.
const NO_HASH: u8 = 0x80;

type Hash = [u8; 16];

/// A subscription's foreign key and its bytes.
type Request = Next<Option<Vec<u8>>, Vec<u8>>;
/// Takes a primary key and an answer's bytes.
pub(crate) type Answer = Arc<Sink<Vec<u8>, Vec<u8>>>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Instruction {
    Leave,
    LeaveAndAnswerNull,
    AlwaysAnswer,
    AnswerIfFound,
}

struct Subscription<'a> {
    instruction: Instruction,
    hash: Option<Hash>,
    primary_key: &'a [u8],
    /// Java's first version has none.
    partition: Option<i32>,
}

/// Takes the left table's updates.
pub(crate) struct Subscribe<K, L, Foreign, KeyOf> {
    pub(crate) step: StepId,
    pub(crate) left: StoreLookup<K, L>,
    pub(crate) foreign_keys: Arc<dyn Codec<Foreign>>,
    pub(crate) key_of: Arc<KeyOf>,
    pub(crate) is_left_join: bool,
    pub(crate) next: Request,
}

impl<K: 'static, L: 'static, Foreign: 'static, KeyOf> Observer<K, L>
    for Subscribe<K, L, Foreign, KeyOf>
where
    KeyOf: Fn(&K, &L) -> Option<Foreign> + Send + Sync,
{
    fn changed(&self, cx: &mut Context<'_>, key: &K, update: Update<'_, L>) -> Outcome {
        if !update.is_latest || (update.new.is_none() && update.old.is_none()) {
            return Ok(());
        }
        cx.enter(self.step);
        self.subscribe(cx, key, update).or_else(|error| cx.epoch.tolerate(error))
    }
}

impl<K: 'static, L: 'static, Foreign: 'static, KeyOf> Subscribe<K, L, Foreign, KeyOf>
where
    KeyOf: Fn(&K, &L) -> Option<Foreign> + Send + Sync,
{
    fn subscribe(&self, cx: &mut Context<'_>, key: &K, update: Update<'_, L>) -> Outcome {
        use Instruction::{AlwaysAnswer, AnswerIfFound, Leave, LeaveAndAnswerNull};
        let rows = self.left.rows(cx);
        let Some(primary_key) = rows.encode_key(cx, key)? else { return Ok(()) };
        let foreign_key = |row: Option<&L>| -> Outcome<_> {
            let Some(foreign) = row.and_then(|row| (self.key_of)(key, row)) else {
                return Ok(None);
            };
            Ok(rows.bytes.encode_key(cx, &*self.foreign_keys, &foreign)?.map(|it| it.to_vec()))
        };
        let (old, new) = (foreign_key(update.old)?, foreign_key(update.new)?);
        // The stored bytes, since encoding a value twice need not give the same ones.
        let stored = rows.bytes.get(cx, &primary_key)?.filter(|_| update.new.is_some());
        let hash = stored.map(|row| hash(row.value));
        if new.is_none() && update.new.is_some() {
            cx.epoch.counts.dropped_nulls += u64::from(!self.is_left_join);
            cx.epoch.counts.misses += u64::from(self.is_left_join);
        }

        let left_behind = old.filter(|old| Some(old) != new.as_ref());
        let (leave, join) = match (self.is_left_join, &new) {
            (true, _) => (Leave, Some(AlwaysAnswer)),
            (false, None) => (LeaveAndAnswerNull, None),
            (false, Some(_)) if left_behind.is_some() => (Leave, Some(AlwaysAnswer)),
            (false, Some(_)) => (Leave, Some(AnswerIfFound)),
        };
        let leave = left_behind.map(|old| (Some(old), leave));
        for (foreign_key, instruction) in leave.into_iter().chain(join.map(|join| (new, join))) {
            let (primary_key, partition) = (&primary_key[..], Some(cx.partition));
            let subscription = Subscription { instruction, hash, primary_key, partition };
            self.next.push(cx, foreign_key, subscription.encode())?;
        }
        Ok(())
    }
}

/// The right side: its subscriptions, each under `length foreign-key primary-key`, and its table.
pub(crate) struct Answerer<Foreign, R> {
    pub(crate) step: StepId,
    pub(crate) subscriptions: LoggedStore,
    pub(crate) right: StoreLookup<Foreign, R>,
    pub(crate) next: Answer,
}

/// Takes subscriptions.
pub(crate) struct Receive<Foreign, R>(pub(crate) Arc<Answerer<Foreign, R>>);

impl<Foreign: 'static, R: 'static> Step<Option<Vec<u8>>, Vec<u8>> for Receive<Foreign, R> {
    fn push(&self, cx: &mut Context<'_>, foreign_key: Option<Vec<u8>>, bytes: Vec<u8>) -> Outcome {
        cx.enter(self.0.step);
        self.0.receive(cx, foreign_key.as_deref(), &bytes).or_else(|error| cx.epoch.tolerate(error))
    }
}

impl<Foreign: 'static, R: 'static> Observer<Foreign, R> for Arc<Answerer<Foreign, R>> {
    fn changed(&self, cx: &mut Context<'_>, key: &Foreign, update: Update<'_, R>) -> Outcome {
        if !update.is_latest {
            return Ok(());
        }
        cx.enter(self.step);
        let (rows, store) = (self.right.rows(cx), &self.subscriptions);
        let Some(key) = rows.encode_key(cx, key)? else { return Ok(()) };
        let value = rows.bytes.get(cx, &key)?.filter(|_| update.new.is_some());
        let value = value.map(|row| Scratch::of([row.value]));
        let mut subscribers = Cursor::over_prefix(store, &subscription_key(&key, &[]));
        while let Some((slot, stored)) = subscribers.next(cx, store)? {
            let subscription = Subscription::decode(store.format.row(&stored).value);
            let subscription =
                subscription.map_err(|it| store.undecodable(cx.partition, &slot, it))?;
            self.answer(cx, &subscription, Scratch::slice(&value))?;
        }
        Ok(())
    }
}

impl<Foreign: 'static, R: 'static> Answerer<Foreign, R> {
    fn receive(&self, cx: &mut Context<'_>, foreign_key: Option<&[u8]>, bytes: &[u8]) -> Outcome {
        use Instruction::{AlwaysAnswer, AnswerIfFound, Leave, LeaveAndAnswerNull};
        let subscription = Subscription::decode(bytes).map_err(|cause| undecodable(cx, cause))?;
        let (instruction, mut row) = (subscription.instruction, None);
        let stays = matches!(instruction, AlwaysAnswer | AnswerIfFound);
        if let Some(foreign_key) = foreign_key {
            let slot = subscription_key(foreign_key, subscription.primary_key);
            let write = Write::new(&slot, stays.then_some(bytes), cx.origin.timestamp);
            self.subscriptions.check_size(cx, &write)?;
            self.subscriptions.stage(cx, &write, Staging::BLIND)?;
            row = self.right.get_encoded(cx, foreign_key, View::Announced)?;
            cx.epoch.counts.misses += u64::from(stays && row.is_none());
        }
        let (value, row_time) = row.unzip();
        let value = match instruction {
            Leave => return Ok(()),
            AnswerIfFound if value.is_none() => return Ok(()),
            LeaveAndAnswerNull => None,
            AlwaysAnswer | AnswerIfFound => value,
        };
        let time = row_time.unwrap_or(i64::MIN).max(cx.origin.timestamp);
        let own = mem::replace(&mut cx.origin.timestamp, time);
        self.answer(cx, &subscription, Scratch::slice(&value)).map(|()| cx.origin.timestamp = own)
    }

    fn answer(&self, cx: &mut Context<'_>, to: &Subscription<'_>, value: Option<&[u8]>) -> Outcome {
        cx.epoch.probe.note_record();
        let mut answer = vec![if to.hash.is_some() { 0 } else { NO_HASH }];
        answer.extend(to.hash.iter().flatten().chain(value.unwrap_or_default()));
        self.next.send(cx, &to.primary_key.to_vec(), Some(&answer), to.partition)
    }
}

/// Takes answers.
pub(crate) struct Resolve<K, L, R, Out, Joiner> {
    pub(crate) step: StepId,
    pub(crate) left: StoreLookup<K, L>,
    pub(crate) right_values: Arc<dyn Codec<R>>,
    /// Gives `None` for a miss in an inner join.
    pub(crate) joiner: Arc<Joiner>,
    /// In an inner join: subscribes a row so that it is always answered.
    pub(crate) insist: Option<Box<dyn Observer<K, L>>>,
    pub(crate) next: Observers<K, Out>,
}

impl<K: 'static, L: 'static, R: 'static, Out, Joiner> Step<Vec<u8>, Vec<u8>>
    for Resolve<K, L, R, Out, Joiner>
where
    Joiner: Fn(&L, Option<&R>) -> Option<Out> + Send + Sync,
{
    fn push(&self, cx: &mut Context<'_>, key: Vec<u8>, answer: Vec<u8>) -> Outcome {
        cx.enter(self.step);
        self.resolve(cx, &key, &answer).or_else(|error| cx.epoch.tolerate(error))
    }
}

impl<K: 'static, L: 'static, R: 'static, Out, Joiner> Resolve<K, L, R, Out, Joiner>
where
    Joiner: Fn(&L, Option<&R>) -> Option<Out>,
{
    fn resolve(&self, cx: &mut Context<'_>, key: &[u8], mut answer: &[u8]) -> Outcome {
        let head = read_fixed(&mut answer).and_then(|[first]| read_hash(first, &mut answer));
        let asked = head.ok_or_else(|| undecodable(cx, CodecError::new("it is not an answer")))?;
        let rows = self.left.rows(cx);
        let row = rows.bytes.get(cx, key)?.map(|row| (Scratch::of([row.value]), row.timestamp));
        let (stored, row_time) = row.unzip();
        let is_stale = stored.as_ref().map(|value| hash(value)) != asked;
        let insist = self.insist.as_ref().filter(|_| is_stale && answer.is_empty());
        if is_stale && insist.is_none() {
            return Ok(());
        }
        let left = rows.decode_some(cx, key, Scratch::slice(&stored))?;
        let key = rows.codecs.key.decode(Some(key), &Headers::new());
        let key = key.map_err(|cause| TaskError::Undecodable {
            record: cx.record_id(),
            part: Part::Key,
            cause,
        })?;
        if let Some((insist, row_time)) = insist.zip(row_time) {
            cx.origin.timestamp = row_time;
            return insist.changed(cx, &key, Update::to(left.as_ref()));
        }
        let decode = || self.right_values.decode(Some(answer), &Headers::new());
        let right =
            (!answer.is_empty()).then(decode).transpose().map_err(|it| undecodable(cx, it))?;
        let joined = left.and_then(|left| (self.joiner)(&left, right.as_ref()));
        self.next.show(cx, &key, Update::to(joined.as_ref()))
    }
}

impl<'a> Subscription<'a> {
    fn encode(&self) -> Vec<u8> {
        let mut bytes =
            vec![1 | if self.hash.is_some() { 0 } else { NO_HASH }, self.instruction as u8];
        bytes.extend(self.hash.iter().flatten().chain(self.primary_key));
        bytes.extend(self.partition.iter().flat_map(|partition| partition.to_be_bytes()));
        bytes
    }

    fn decode(bytes: &'a [u8]) -> Result<Self, CodecError> {
        Self::read(bytes).ok_or_else(|| CodecError::new("it is not a subscription that we know"))
    }

    fn read(mut bytes: &'a [u8]) -> Option<Self> {
        use Instruction::{AlwaysAnswer, AnswerIfFound, Leave, LeaveAndAnswerNull};
        let [first, instruction] = read_fixed(&mut bytes)?;
        let instructions = [Leave, LeaveAndAnswerNull, AlwaysAnswer, AnswerIfFound];
        let instruction = *instructions.get(usize::from(instruction))?;
        let hash = read_hash(first, &mut bytes)?;
        let (primary_key, partition) = match first & !NO_HASH {
            0 => (bytes, None),
            1 => bytes.split_last_chunk().map(|(key, it)| (key, Some(i32::from_be_bytes(*it))))?,
            _ => return None,
        };
        Some(Self { instruction, hash, primary_key, partition })
    }
}

fn read_hash(first: u8, rest: &mut &[u8]) -> Option<Option<Hash>> {
    if first & NO_HASH == 0 { read_fixed(rest).map(Some) } else { Some(None) }
}

fn hash(value: &[u8]) -> Hash {
    let (first, second) = mur3::murmurhash3_x64_128(value, HASH_SEED);
    (u128::from(first) << 64 | u128::from(second)).to_be_bytes()
}

fn subscription_key(foreign_key: &[u8], primary_key: &[u8]) -> Scratch {
    let mut key = Scratch::new();
    sized::write(&mut key, Some(foreign_key));
    key.extend_from_slice(primary_key);
    key
}

fn undecodable(cx: &Context<'_>, cause: CodecError) -> Box<TaskError> {
    Box::new(TaskError::Undecodable { record: cx.record_id(), part: Part::Value, cause })
}
