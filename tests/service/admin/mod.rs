//! What operators can see and do.

mod approvals;
mod backup;
mod eval;
mod model_calls;
mod reload;
mod runs;
mod usage;
mod walk;

use axum::http::Method;

use crate::support::{callers::*, *};

const STAFF_KEY: &str = "staff-0123456789abcdef";
const STAFF: &str = "key:staff";
const ANN: &str = "key:alice:ann";

fn keys() -> String {
    format!("alice:{ALICE_KEY},bob:{BOB_KEY},staff:{STAFF_KEY}")
}

/// The keys `alice` and `bob`, JWTs, and two admins: the key `staff`, and the token of `boss`.
async fn staffed(model: &Provider) -> Setup {
    let setup = Setup::new(model).await.with_keys_and_jwts().env("ERRAND_API_KEYS", keys());
    setup.env("ERRAND_ADMINS", "staff, jwt:https://id.example#boss")
}

impl Client {
    fn as_staff(&self) -> Self {
        self.bearing(STAFF_KEY)
    }

    fn as_ann(&self) -> Self {
        self.bearing(ALICE_KEY).with_header("x-user-id", "ann")
    }

    async fn erase_owner(&self, owner: &str) {
        let owner: String = form_urlencoded::byte_serialize(owner.as_bytes()).collect();
        Reply::of(self.request(Method::DELETE, &format!("/api/admin/owners/{owner}"))).await.expect(204);
    }

    /// Every item of a list, read `limit` at a time.
    async fn items(&self, path: &str, limit: usize) -> Value {
        let (mut items, mut cursor) = (Vec::new(), json!(""));
        while let Some(after) = cursor.as_str() {
            let request = self.request(Method::GET, path).query(&[("cursor", after), ("limit", &limit.to_string())]);
            let mut page = Reply::of(request).await.expect(200);
            items.append(page["items"].as_array_mut().unwrap());
            cursor = page["next_cursor"].take();
        }
        items.into()
    }
}

fn admin_path(run: &Value) -> String {
    format!("/api/admin/runs/{}", run["run_id"].as_str().unwrap())
}
