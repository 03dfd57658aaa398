//! Whether a request becomes a run: what it may ask for, and whether there is room.

mod capacity;
mod request;

pub use capacity::Capacity;
pub(super) use capacity::ReaderSlot;
