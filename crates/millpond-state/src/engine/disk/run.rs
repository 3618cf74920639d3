//! Tables in key order that do not overlap.

use std::sync::Arc;

use super::cursor::Cursor;
use super::span::Span;
use super::table::Table;

#[derive(Clone, Default)]
pub(super) struct Run(Arc<[Arc<Table>]>);

impl Run {
    pub(super) fn tables(&self) -> &[Arc<Table>] {
        &self.0
    }

    /// The only table that could have `key`.
    #[inline]
    pub(super) fn table_for(&self, key: &[u8]) -> Option<&Table> {
        // The last table takes whatever is left, so a run of one costs no comparison.
        let (_, others) = self.0.split_last()?;
        Some(&self.0[others.partition_point(|table| table.max_key() < key)])
    }

    /// A cursor over `span`, unless the tables' key ranges rule it out.
    pub(super) fn cursor(&self, span: &Span) -> Option<Cursor> {
        let first = self.0.partition_point(|table| span.starts_after(table.max_key()));
        let end = self.0.partition_point(|table| !span.ends_before(table.min_key()));
        (first < end).then(|| Cursor::new(self.clone(), first..end, span.clone()))
    }

    pub(super) fn remove(&mut self, is_unwanted: impl Fn(&Table) -> bool) -> Vec<Arc<Table>> {
        let (removed, kept): (_, Vec<_>) =
            self.0.iter().cloned().partition(|table| is_unwanted(table));
        self.0 = kept.into();
        removed
    }
}

impl FromIterator<Arc<Table>> for Run {
    fn from_iter<I: IntoIterator<Item = Arc<Table>>>(tables: I) -> Self {
        Self(tables.into_iter().collect())
    }
}
