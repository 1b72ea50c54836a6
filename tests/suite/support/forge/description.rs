//! A forge's operations, as `fixtures/forges` describes them.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::Value;

/// One method of one path.
#[derive(Deserialize)]
pub struct Operation {
    pub name: String,
    method: String,
    path: String,
    query: Vec<String>,
    /// The type of each parameter.
    body: BTreeMap<String, String>,
    required: Vec<String>,
    pub status: u16,
    example: Value,
}

/// A request that its operation allows.
pub struct Call<'a> {
    pub operation: &'a Operation,
    /// Those of the path and those of the query.
    parameters: BTreeMap<String, String>,
    pub body: Value,
}

pub fn read(lines: &str) -> Vec<Operation> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

impl<'a> Call<'a> {
    /// Says what is wrong with a request that no operation allows.
    pub fn read(
        operations: &'a [Operation],
        method: &str,
        path: &str,
        query: &str,
        body: &[u8],
    ) -> Result<Self, String> {
        let matching = |operation: &'a Operation| Some((operation, operation.path_parameters(method, path)?));
        let (operation, mut parameters) = operations.iter().find_map(matching).ok_or("no such operation")?;
        for (name, value) in url::form_urlencoded::parse(query.as_bytes()).into_owned() {
            if !operation.query.contains(&name) {
                return Err(format!("no parameter {name}"));
            }
            parameters.insert(name, value);
        }
        let body: Value = serde_json::from_slice(body).unwrap_or_default();
        for (name, value) in body.as_object().into_iter().flatten() {
            match (operation.body.get(name).map(String::as_str), value) {
                (Some("string"), Value::String(_))
                | (Some("boolean"), Value::Bool(_))
                | (Some("array"), Value::Array(_)) => {}
                _ => return Err(format!("no parameter {name} of that type")),
            }
        }
        match operation.required.iter().find(|name| body.get(name).is_none()) {
            Some(name) => Err(format!("{name} is required")),
            None => Ok(Self { operation, parameters, body }),
        }
    }

    /// A parameter of the path or the query. One that is missing is empty.
    pub fn parameter(&self, name: &str) -> &str {
        self.parameters.get(name).map_or("", String::as_str)
    }

    pub fn number(&self, name: &str) -> Option<usize> {
        self.parameter(name).parse().ok()
    }

    /// A parameter of the body, likewise.
    pub fn text(&self, name: &str) -> String {
        self.body[name].as_str().unwrap_or_default().to_owned()
    }
}

impl Operation {
    fn path_parameters(&self, method: &str, path: &str) -> Option<BTreeMap<String, String>> {
        if method != self.method || path.split('/').count() != self.path.split('/').count() {
            return None;
        }
        let mut parameters = BTreeMap::new();
        for (pattern, part) in self.path.split('/').zip(path.split('/')) {
            if pattern.starts_with('{') {
                let value = percent_decode_str(part).decode_utf8().ok()?;
                parameters.insert(pattern.trim_matches(['{', '}']).to_owned(), value.into_owned());
            } else if pattern != part {
                return None;
            }
        }
        Some(parameters)
    }

    /// The example of its reply, with these values in it.
    pub fn reply(&self, values: Value) -> Value {
        filled(&self.example, values)
    }
}

fn filled(example: &Value, values: Value) -> Value {
    match (example, values) {
        (Value::Object(example), Value::Object(values)) => {
            let mut fields = example.clone();
            for (name, value) in values {
                let field = example.get(&name).unwrap_or_else(|| panic!("the description has no field {name}"));
                fields.insert(name, filled(field, value));
            }
            fields.into()
        }
        (Value::Array(example), Value::Array(items)) => {
            items.into_iter().map(|item| filled(&example[0], item)).collect()
        }
        (_, value) => value,
    }
}
