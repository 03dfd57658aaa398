//! What admins can see and do across all owners. The front end has checked that the caller is one.

use jiff::Timestamp;

use super::{Page, RunFilter, StoreError, UsageGroup, UsageTotal};
use crate::{
    domain::{Owner, RecordedCall, Run, RunId},
    engine::{Engine, EngineError},
    store::{Store, StoredOwner},
};

#[derive(Clone)]
pub struct Administration {
    pub(super) store: Store,
    pub(super) engine: Engine,
}

impl Administration {
    /// Newest first, and without `owner` everyone's.
    pub async fn runs(
        &self,
        owner: Option<&Owner>,
        filter: RunFilter<'_>,
        before: Option<RunId>,
        limit: usize,
    ) -> Result<Page<(Owner, Run), RunId>, StoreError> {
        self.store.runs(owner, filter, before, limit).await
    }

    pub async fn owners(&self, after: Option<&Owner>, limit: usize) -> Result<Page<StoredOwner, Owner>, StoreError> {
        self.store.owners(after, limit).await
    }

    /// A run's requests to providers, from number `first` on.
    pub async fn model_calls(
        &self,
        run: RunId,
        first: usize,
        limit: usize,
    ) -> Result<Page<RecordedCall, usize>, StoreError> {
        self.store.model_calls(run, first, limit).await
    }

    pub async fn usage(
        &self,
        group: UsageGroup,
        period: (Option<Timestamp>, Option<Timestamp>),
        after: Option<String>,
        limit: usize,
    ) -> Result<Page<UsageTotal, String>, StoreError> {
        self.store.usage(group, period, after, limit).await
    }

    /// Cancels their runs, then removes all that they have stored.
    pub async fn erase_owner(&self, owner: Owner) -> Result<(), EngineError> {
        self.engine.erase_owner(owner).await
    }
}
