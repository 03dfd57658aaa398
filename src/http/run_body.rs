//! A run as the API shows it: with the links to its events and files, which only this layer can make.

use std::sync::Arc;

use serde::Serialize;
use utoipa::openapi::{Components, ObjectBuilder, RefOr, Schema, Type};

use super::{ServerState, links::FileLinks};
use crate::domain::Run;

#[derive(Serialize)]
pub(super) struct RunBody {
    #[serde(flatten)]
    run: Run,
    events_url: String,
}

impl RunBody {
    /// Every run leaves the service as a `RunBody`, so the OpenAPI document has one `Run` schema, with the link.
    pub fn document(components: &mut Components) {
        let Some(RefOr::T(Schema::Object(run))) = components.schemas.get_mut("Run") else {
            unreachable!("the routes refer to Run, which is a struct")
        };
        let description = "Opens this run's events without further credentials, for an hour.";
        let link = ObjectBuilder::new().schema_type(Type::String).description(Some(description));
        run.properties.insert("events_url".into(), link.into());
        run.required.push("events_url".into());
    }
}

impl ServerState {
    pub(super) fn present(self: &Arc<Self>, mut run: Run) -> RunBody {
        let links = FileLinks::relative(self);
        run.tool_calls.iter_mut().for_each(|call| links.add_to(call));
        let token = self.events_tokens.issue(run.run_id);
        RunBody { events_url: format!("{}/api/runs/{}/events?token={token}", self.base_path, run.run_id), run }
    }
}
