//! Why a model's JSON cannot be used, in words for the model.

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ParseError {
    #[error("The call was cut off before its end, so it did not run. Send it again, whole, and shorter if you can.")]
    CutOff,
    #[error("The arguments could not be read, so the call did not run. Send them as one valid JSON object.")]
    Malformed,
    #[error("The call held several different objects, so it did not run. Make one call for each.")]
    Several,
    #[error(
        "The number {0} has too many digits to be passed on exactly, so the call did not run. Send it as a string if \
         the tool takes one. Round it only if its last digits do not matter."
    )]
    Inexact(String),
}
