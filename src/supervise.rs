//! Keeps a background loop running.

use std::{panic::AssertUnwindSafe, time::Duration};

use futures_util::FutureExt;

const RESTART_PAUSE: Duration = Duration::from_millis(200);

/// Starts the loop again whenever it panics. One that returns has nothing more to do.
pub async fn supervise<F: Future<Output = ()>>(name: &'static str, start: impl Fn() -> F) {
    while AssertUnwindSafe(start()).catch_unwind().await.is_err() {
        tracing::error!(name, "a background loop crashed, and is started again");
        tokio::time::sleep(RESTART_PAUSE).await;
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[tokio::test]
    async fn a_loop_that_panics_is_started_again_and_the_others_go_on() {
        let (starts, ticks) = (Cell::new(0), Cell::new(0));
        let flaky = supervise("flaky", || async {
            starts.set(starts.get() + 1);
            assert!(starts.get() == 3, "the first two attempts crash");
        });
        let steady = supervise("steady", || async {
            while starts.get() < 3 {
                ticks.set(ticks.get() + 1);
                tokio::time::sleep(RESTART_PAUSE / 4).await;
            }
        });
        tokio::join!(flaky, steady);
        assert!(starts.get() == 3 && ticks.get() > 1);
    }
}
