//! What runs do with files: the prompt's list, `read_file`, `python`, results that are kept, and pictures.

mod pictures;
mod python;
mod reading;
mod results;

use crate::support::{files::*, tools::*, *};
