use serde_json::{Value, json};
use soloist_workload::{Catalog, WorkloadFactory};

use crate::resource::{API_GROUP, Kind, VERSION};
use crate::schema::structural;

/// A CustomResourceDefinition for each type in the catalog.
pub fn definitions(catalog: &Catalog) -> Vec<Value> {
    catalog.factories().map(|factory| definition(factory.as_ref())).collect()
}

fn definition(factory: &dyn WorkloadFactory) -> Value {
    let (api, spec) = (Kind::of(factory.workload_type()).api.clone(), spec(factory));
    let column =
        |name: &str, kind: &str, path: &str| json!({"name": name, "type": kind, "jsonPath": path});
    let of_ready = |field: &str| format!(".status.conditions[?(@.type==\"Ready\")].{field}");
    let mut columns = vec![
        column("Ready", "string", &of_ready("status")),
        column("Phase", "string", ".status.phase"),
    ];
    if spec["properties"]["schedule"].is_object() {
        columns.extend([
            column("Schedule", "string", ".spec.schedule"),
            column("Next run", "string", ".status.details.nextRun"),
        ]);
    }
    columns.extend([
        column("Restarts", "integer", ".status.restarts"),
        column("Age", "date", ".metadata.creationTimestamp"),
        column("Message", "string", &of_ready("message")),
    ]);
    let schema = json!({
        "type": "object",
        "description": spec["description"],
        "required": ["spec"],
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object", "properties": {"name": {"type": "string", "maxLength": 63}}},
            "spec": spec,
            "status": status(),
        },
    });
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{}.{API_GROUP}", api.plural)},
        "spec": {
            "group": API_GROUP,
            "scope": "Namespaced",
            "names": {"kind": api.kind, "plural": api.plural, "singular": api.kind.to_lowercase(), "categories": ["soloist"]},
            "versions": [{
                "name": VERSION,
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": columns,
                "schema": {"openAPIV3Schema": schema},
            }],
        },
    })
}

/// Fields that a resource may not use stay in, or the API server would drop them without a word.
fn spec(factory: &dyn WorkloadFactory) -> Value {
    let mut spec = structural(&factory.schema());
    if let Some(resource) = spec["properties"].get_mut("resource") {
        resource["description"] = "What to run, as k8s://IMAGE.".into();
    }
    let required = ["image", "object", "resource", "schedule"]
        .into_iter()
        .filter(|key| spec["properties"].get(key).is_some());
    spec["required"] = required.collect();
    spec
}

fn status() -> Value {
    let field = |kind: &str, description: &str| json!({"type": kind, "description": description});
    let free = |description: &str| json!({"type": "object", "description": description, "x-kubernetes-preserve-unknown-fields": true});
    let condition = json!({
        "type": "object",
        "required": ["type", "status"],
        "properties": {
            "type": field("string", "What it is about."),
            "status": field("string", "True or False."),
            "reason": field("string", "Why, in one word."),
            "message": field("string", "Why, for people."),
            "lastTransitionTime": field("string", "When the status last changed."),
            "observedGeneration": field("integer", "The generation that it is about."),
        },
    });
    json!({
        "type": "object",
        "description": "How it is doing, as the group's leader last wrote.",
        "properties": {
            "observedGeneration": field("integer", "The latest generation that the leader has looked at."),
            "group": field("string", "The group that runs it, which cannot change."),
            "phase": field("string", "Where the version that runs is in its life."),
            "restarts": field("integer", "How often it has been restarted."),
            "conditions": {"type": "array", "description": "The condition Ready.", "items": condition, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]},
            "details": free("Facts that depend on its kind."),
            "appliedSpec": free("The spec that runs, which is an earlier one while the latest is refused."),
        },
    })
}
