//! The OpenAPI document: what the routes declare, and what they have in common.

mod viewer;

use axum::{Json, extract::State};
use utoipa::{
    OpenApi as _, PartialSchema,
    openapi::{
        Content, ObjectBuilder, OpenApi, Ref, RefOr, Required, Response, ResponseBuilder, Schema, Server, Type,
        path::{Operation, ParameterBuilder, ParameterIn},
        security::{HttpAuthScheme, HttpBuilder, SecurityRequirement, SecurityScheme},
    },
};
use utoipa_axum::{router::OpenApiRouter, routes};

use crate::http::{Problem, RunBody, SharedState, auth::USER_HEADER, problem::PROBLEM_JSON};

#[derive(utoipa::OpenApi)]
#[openapi(info(title = "Errand", license(name = "MIT")), components(schemas(Problem)))]
struct Base;

pub(super) fn routes() -> OpenApiRouter<SharedState> {
    OpenApiRouter::new().routes(routes!(openapi)).merge(viewer::routes())
}

/// This document
#[utoipa::path(get, path = "/openapi.json", tag = "operations", security(()),
    responses((status = 200, description = "OpenAPI 3.1", body = Object)))]
async fn openapi(State(state): State<SharedState>) -> Json<OpenApi> {
    let mut document = document();
    document.servers = (!state.base_path.is_empty()).then(|| vec![Server::new(&state.base_path)]);
    Json(document)
}

pub fn document() -> OpenApi {
    let mut document = Base::openapi().merge_from(super::routes().into_openapi());
    let bearer = HttpBuilder::new().scheme(HttpAuthScheme::Bearer);
    let bearer = bearer.description(Some("An API key or a JWT. A service that has neither set up asks for none."));
    let components = document.components.get_or_insert_default();
    RunBody::document(components);
    components.add_security_scheme("bearer", SecurityScheme::Http(bearer.build()));
    document.security = Some(vec![SecurityRequirement::new("bearer", [""; 0])]);
    for item in document.paths.paths.values_mut() {
        if let (Some(get), Some(Operation { operation_id: Some(post), .. })) = (&mut item.get, &item.post)
            && get.operation_id.as_ref() == Some(post)
        {
            // One handler serves both methods, and a GET has no body.
            (get.operation_id, get.request_body) = (Some(format!("{post}_by_query")), None);
        }
        [&mut item.get, &mut item.post, &mut item.put, &mut item.delete].into_iter().flatten().for_each(complete);
    }
    document
}

fn complete(operation: &mut Operation) {
    let responses = &mut operation.responses.responses;
    let problem = Content::new(Some(Ref::from_schema_name("Problem")));
    let problem =
        ResponseBuilder::new().description("What went wrong, and how to fix it").content(PROBLEM_JSON, problem);
    responses.entry("default".into()).or_insert(problem.into());

    if let Some(RefOr::T(ok)) = responses.get_mut("200")
        && let Some(RefOr::T(events)) = ok.content.get_mut("text/event-stream")
    {
        events.schema = events.schema.take().map(event_with);
    }

    let starts_run = operation.tags.iter().flatten().any(|tag| tag == "start");
    let is_stream = matches!(responses.get("200"), Some(RefOr::T(ok)) if ok.content.contains_key("text/event-stream"));
    let resumable = is_stream && (starts_run || operation.tags.iter().flatten().any(|tag| tag == "runs"));
    let is_public = operation.security.is_some();
    let mut optional = |place, name: &str, description: &str| {
        let parameter = ParameterBuilder::new().name(name).parameter_in(place).required(Required::False);
        let parameter = parameter.description(Some(description)).schema(Some(String::schema()));
        operation.parameters.get_or_insert_default().push(parameter.build().into());
    };
    if !is_public {
        optional(ParameterIn::Header, USER_HEADER, "With an API key: the user for whom the caller acts.");
    }
    if starts_run {
        optional(ParameterIn::Header, "Idempotency-Key", "A repeated request gets the first one's run.");
    }
    if resumable {
        optional(ParameterIn::Header, "Last-Event-ID", "Continues that event's run, and never starts one.");
        responses.insert("204".into(), Response::new("The cursor is at the end of a finished run").into());
    }
    if resumable && starts_run {
        optional(ParameterIn::Query, "after", "As `Last-Event-ID`.");
    }
    // The fields may come in the body, in the query string or in a form, so neither place is required.
    if let Some(RefOr::T(body)) = operation.request_body.as_mut().filter(|_| starts_run) {
        body.required = Some(Required::False);
        for parameter in operation.parameters.iter_mut().flatten() {
            if let RefOr::T(parameter) = parameter {
                parameter.required = Required::False;
            }
        }
    }
}

/// A stream's schema is that of one event, whose `data` is JSON in a string.
fn event_with(data: RefOr<Schema>) -> RefOr<Schema> {
    let json = ObjectBuilder::new().schema_type(Type::String).content_media_type("application/json");
    let event = ObjectBuilder::new().property("id", String::schema()).property("event", String::schema());
    event.property("data", json.content_schema(Some(data))).required("data").into()
}
