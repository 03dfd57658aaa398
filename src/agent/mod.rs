//! The agent, without I/O: [`State`] folds a run's events, [`next`] says what should happen now, and [`prompt`]
//! says what a model is asked. The engine does the rest, so resuming a run is no different from running it.

mod answer;
mod context;
mod decide;
mod evidence;
mod gate;
mod hints;
mod planner;
mod prompt;
mod reflection;
mod state;
mod step;

pub use context::RunContext;
pub use decide::{Next, Work, next};
pub use gate::{denial, unknown_outcome};
pub use prompt::{prompt, writes_answer};
pub use reflection::goes_on_after_answer;
pub use state::{Call, Phase, State};
