use super::*;

fn rewritten(schema: &Value, rules: SchemaRules) -> Value {
    Rewriter::new(schema, rules).rewrite(schema, 0)
}

#[test]
fn closed_rules_leave_only_what_every_provider_takes() {
    let schema = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema", "type": "object", "additionalProperties": false,
        "$defs": {"Unit": {"const": "km"}},
        "required": ["title", "unlisted"],
        "properties": {
            "title": {"anyOf": [{"$ref": "#/$defs/Unit"}, {"type": "null"}]},
            "days": {"type": ["integer", "null"], "format": "uint32", "minimum": 1},
            "arguments": {"type": "object"},
            "tags": {"type": "array"},
        },
    });
    let expected = json!({"type": "object", "required": ["title"], "properties": {
        "title": {"type": "string", "enum": ["km"]},
        "days": {"type": "integer", "description": "(minimum: 1)"},
        "arguments": {"type": "string", "description": "A JSON object, written as a string."},
        "tags": {"type": "array", "items": {"type": "string"}},
    }});
    assert_eq!(rewritten(&schema, SchemaRules::Closed), expected);
}

#[test]
fn circular_references_come_to_an_end() {
    let again = json!({"$ref": "#"});
    let tree = json!({"type": "object", "properties": {"a": again, "b": again, "c": again, "d": again}});
    for schema in [json!({"allOf": [again]}), json!({"anyOf": [again]}), again, tree] {
        for rules in [SchemaRules::Full, SchemaRules::Closed] {
            let text = rewritten(&schema, rules).to_string();
            assert!(!text.contains("$ref") && text.len() < 32_000, "{schema}");
        }
    }
}

#[test]
fn a_format_is_strict_only_if_closing_it_loses_nothing() {
    let strict = |property: Value, required: Value| {
        let schema = json!({"type": "object", "properties": {"a": property}, "required": required});
        let (sent, strict) = for_format(&schema, SchemaRules::Full);
        assert_eq!(sent == schema, !strict);
        strict
    };
    assert!(strict(json!({"type": "array", "items": {"type": "string"}}), json!(["a"])));
    assert!(!strict(json!({"type": "string"}), json!([])));
    assert!(!strict(json!({"type": "string", "minLength": 2}), json!(["a"])));
    assert!(!strict(json!({"type": "object"}), json!(["a"])));
}

fn parameters(parameters: Value, rules: SchemaRules) -> Value {
    let tool =
        ToolSpec { name: "pay".into(), description: String::new(), parameters, has_effects: false, is_lookup: true };
    declare(&tool, rules)["function"]["parameters"].take()
}

#[test]
fn alternatives_at_the_root_become_one_object() {
    let branch =
        |by: &str| json!({"properties": {"by": {"const": by}, by: {"type": "string"}}, "required": ["by", by]});
    let schema = json!({"$defs": {"Card": branch("card")}, "oneOf": [{"$ref": "#/$defs/Card"}, branch("iban")]});
    let expected = json!({
        "type": "object", "required": ["by"], "description": "Give one of these sets: [by, card], [by, iban].",
        "properties": {
            "by": {"anyOf": [{"const": "card"}, {"const": "iban"}]}, "card": {"type": "string"}, "iban": {"type": "string"},
        },
    });
    assert_eq!(parameters(schema, SchemaRules::Full), expected);
}

#[test]
fn a_root_that_refers_to_itself_is_still_one_object() {
    for keyword in ["allOf", "anyOf", "oneOf"] {
        for rules in [SchemaRules::Full, SchemaRules::Closed] {
            let sent = parameters(json!({keyword: [{"$ref": "#"}, {"$ref": "#"}, true]}), rules);
            assert_eq!(sent, json!({"type": "object", "properties": {}}));
        }
    }
}
