//! The request and the run that a task works for, which each of its log lines names. A span would do the same,
//! at a cost for every poll.

use std::{cell::RefCell, sync::Arc};

use crate::domain::RunId;

tokio::task_local! {
    static CURRENT: RefCell<LogIds>;
}

#[derive(Clone, Default)]
pub struct LogIds {
    pub request: Option<Arc<str>>,
    pub run: Option<RunId>,
}

impl LogIds {
    pub fn current() -> Self {
        CURRENT.try_with(|ids| ids.borrow().clone()).unwrap_or_default()
    }

    pub fn scope<F: Future>(self, future: F) -> impl Future<Output = F::Output> {
        CURRENT.scope(RefCell::new(self), future)
    }

    /// From here on the task's request is about `run`.
    pub(super) fn note_run(run: RunId) {
        CURRENT.try_with(|ids| ids.borrow_mut().run = Some(run)).ok();
    }
}
