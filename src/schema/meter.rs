//! Bounds the work of one check. The validator reads the value through [`Counted`], and every read has a price.
//!
//! `jsonschema` has no way to stop a check, so one that exceeds its budget is stopped by unwinding.

use std::{
    borrow::Cow,
    cell::Cell,
    iter,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    ptr, slice,
};

use jsonschema::{
    JsonType,
    json::{Array, Json, Node, NodeIdentity, Object, SerdeJson, cmp, unique},
};
use serde_json::{Map, Number, Value, map};

/// A unit is about the work of reading one byte.
const BUDGET: usize = 50_000_000;
const READ_PRICE: usize = 25;
/// Half of a runtime thread's stack. A deep value under a long chain of `$ref`s would overflow it.
const MAX_STACK_BYTES: usize = 1 << 20;

/// The prices of work that the validator does without reading the value. They depend on the schema.
#[derive(Clone, Copy, Default)]
pub struct Prices {
    /// For each item or member, which every subschema may be applied to.
    pub per_child: usize,
    /// For matching a member's name against `patternProperties`.
    pub per_name_byte: usize,
    pub per_error: usize,
}

thread_local! {
    static PRICES: Cell<Prices> = Cell::default();
    static LEFT: Cell<usize> = const { Cell::new(0) };
    static STACK_START: Cell<usize> = const { Cell::new(0) };
}

struct OverBudget;

/// The result of `check`, or `None` if it exceeded the budget.
pub fn run<T>(prices: Prices, check: impl FnOnce() -> T) -> Option<T> {
    PRICES.set(prices);
    LEFT.set(BUDGET);
    STACK_START.set(ptr::from_ref(&prices).addr());
    match catch_unwind(AssertUnwindSafe(check)) {
        Ok(result) => Some(result),
        Err(cause) if cause.is::<OverBudget>() => None,
        Err(cause) => resume_unwind(cause),
    }
}

/// Pays for one read and `extra` units, or stops the check.
pub fn spend(extra: usize) {
    let stack_bytes = STACK_START.get().abs_diff(ptr::from_ref(&extra).addr());
    match LEFT.get().checked_sub(extra.saturating_add(READ_PRICE)) {
        Some(left) if stack_bytes < MAX_STACK_BYTES => LEFT.set(left),
        _ => stop(),
    }
}

pub fn stop() -> ! {
    resume_unwind(Box::new(OverBudget))
}

/// The price of reading all of `value`.
pub fn size(value: &Value) -> usize {
    let inside = match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(size).sum(),
        Value::Object(members) => members.iter().map(|(name, value)| name.len() + size(value)).sum(),
        _ => 0,
    };
    READ_PRICE + inside
}

/// `serde_json`'s values, as a representation for `jsonschema` that pays for each read.
pub struct MeteredJson;

#[derive(Clone, Copy)]
pub struct Counted<T>(pub T);

impl<T: Copy> Counted<T> {
    fn read(&self) -> T {
        spend(0);
        self.0
    }
}

fn child(value: &Value) -> Counted<&Value> {
    spend(PRICES.get().per_child);
    Counted(value)
}

impl Json for MeteredJson {
    type Node<'a> = Counted<&'a Value>;
    type PreparedKey = String;
    type StringBuffer = ();

    const ACYCLIC: bool = true;

    fn prepare_key(key: &str) -> String {
        key.to_owned()
    }

    fn with_string_node<T>((): &mut (), string: &str, read: impl FnOnce(Counted<&Value>) -> T) -> T {
        read(Counted(&string.into()))
    }
}

impl<'a> Node<'a, MeteredJson> for Counted<&'a Value> {
    type Object = Counted<&'a Map<String, Value>>;
    type Array = Counted<&'a [Value]>;
    type Number = &'a Number;

    fn as_object(&self) -> Option<Self::Object> {
        self.read().as_object().map(Counted)
    }

    fn as_array(&self) -> Option<Self::Array> {
        self.read().as_array().map(|items| Counted(&items[..]))
    }

    fn as_string(&self) -> Option<Cow<'a, str>> {
        self.read().as_str().inspect(|text| spend(text.len())).map(Cow::Borrowed)
    }

    fn as_number(&self) -> Option<&'a Number> {
        self.read().as_number()
    }

    fn as_boolean(&self) -> Option<bool> {
        self.read().as_bool()
    }

    fn is_null(&self) -> bool {
        self.read().is_null()
    }

    fn json_type(&self) -> JsonType {
        Node::<SerdeJson>::json_type(&self.read())
    }

    fn equals_value(&self, expected: &Value) -> bool {
        spend(size(expected));
        cmp::equal(self.0, expected)
    }

    /// The validator asks for this when it makes an error.
    fn to_value(&self) -> Cow<'a, Value> {
        spend(PRICES.get().per_error);
        Cow::Borrowed(self.0)
    }

    fn identity(&self) -> Option<NodeIdentity> {
        Node::<SerdeJson>::identity(&self.read())
    }
}

impl<'a> Object<'a, MeteredJson> for Counted<&'a Map<String, Value>> {
    type Node = Counted<&'a Value>;
    type MemberName = &'a str;
    type MembersIter = iter::Map<map::Iter<'a>, fn((&'a String, &'a Value)) -> (&'a str, Self::Node)>;

    fn len(&self) -> usize {
        self.read().len()
    }

    fn get(&self, key: &String) -> Option<Self::Node> {
        spend(key.len());
        self.0.get(key).map(child)
    }

    fn members(&self) -> Self::MembersIter {
        self.0.iter().map(|(name, value)| {
            spend((name.len() + 1).saturating_mul(PRICES.get().per_name_byte + 1));
            (name, child(value))
        })
    }
}

impl<'a> Array<'a, MeteredJson> for Counted<&'a [Value]> {
    type Node = Counted<&'a Value>;
    type ElementsIter = iter::Map<slice::Iter<'a, Value>, fn(&'a Value) -> Self::Node>;

    fn len(&self) -> usize {
        self.read().len()
    }

    fn elements(&self) -> Self::ElementsIter {
        self.0.iter().map(child)
    }

    fn is_unique(&self) -> bool {
        spend(4 * self.0.iter().map(size).sum::<usize>());
        unique::is_unique(self.0)
    }
}
