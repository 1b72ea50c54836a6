//! The bookkeeping of JSON-RPC in both directions. It does no I/O: frames go in, and frames come out.

use std::collections::BTreeMap;

use serde_json::{Value, json};

const METHOD_NOT_FOUND: i64 = -32601;

/// One end of a connection. Each call carries a `Purpose`, which comes back with its reply.
pub struct Rpc<Purpose> {
    versioned: bool,
    last_id: u64,
    pending: BTreeMap<u64, Purpose>,
    outgoing: Vec<Value>,
}

#[derive(Debug, PartialEq)]
pub enum Incoming<Purpose> {
    Reply(Purpose, Result<Value, Refusal>),
    /// The agent waits until it gets [`Rpc::reply`] or [`Rpc::refuse`].
    Request {
        id: RequestId,
        method: String,
        params: Value,
    },
    Notification {
        method: String,
        params: Value,
    },
}

/// The agent's number or name for a request. It has nothing to do with our own, which it may equal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RequestId(pub Value);

/// An error in reply to a call.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub code: i64,
    pub message: String,
    pub data: Value,
}

impl Refusal {
    pub fn is_unknown_method(&self) -> bool {
        self.code == METHOD_NOT_FOUND
    }
}

impl<Purpose> Rpc<Purpose> {
    /// Its frames say `"jsonrpc": "2.0"`.
    pub fn standard() -> Self {
        Self { versioned: true, ..Self::bare() }
    }

    /// Its frames have no `jsonrpc` field.
    pub fn bare() -> Self {
        Self { versioned: false, last_id: 0, pending: BTreeMap::new(), outgoing: Vec::new() }
    }

    pub fn call(&mut self, method: &str, params: Value, purpose: Purpose) {
        self.last_id += 1;
        self.pending.insert(self.last_id, purpose);
        self.send(json!({"id": self.last_id, "method": method}), "params", params);
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.send(json!({"method": method}), "params", params);
    }

    pub fn reply(&mut self, id: RequestId, result: Value) {
        self.send(json!({"id": id.0}), "result", result);
    }

    /// Answers a request that we do not serve, so that the agent does not wait for ever.
    pub fn refuse(&mut self, id: RequestId, method: &str) {
        let error = json!({"code": METHOD_NOT_FOUND, "message": format!("turnwatch does not support {method}")});
        self.send(json!({"id": id.0}), "error", error);
    }

    /// The frames to write, in order.
    pub fn take_outgoing(&mut self) -> Vec<Value> {
        std::mem::take(&mut self.outgoing)
    }

    /// The calls that have had no reply, oldest first.
    pub fn pending(&self) -> impl Iterator<Item = &Purpose> {
        self.pending.values()
    }

    /// Gives up on some calls, oldest first. A late reply to one of them is ignored.
    pub fn abandon(&mut self, mut which: impl FnMut(&Purpose) -> bool) -> Vec<Purpose> {
        self.pending.extract_if(.., |_, purpose| which(purpose)).map(|(_, purpose)| purpose).collect()
    }

    /// `None` for a frame that is not JSON-RPC, or that replies to no pending call.
    pub fn receive(&mut self, frame: Value) -> Option<Incoming<Purpose>> {
        let Value::Object(mut frame) = frame else { return None };
        let mut take = |key| frame.remove(key).filter(|value| !value.is_null());
        let params = take("params").unwrap_or_default();
        match (take("id"), take("method")) {
            (Some(id), Some(Value::String(method))) => Some(Incoming::Request { id: RequestId(id), method, params }),
            (None, Some(Value::String(method))) => Some(Incoming::Notification { method, params }),
            (Some(id), None) => {
                let purpose = self.pending.remove(&id.as_u64()?)?;
                let result = take("result").unwrap_or_default();
                Some(Incoming::Reply(purpose, take("error").map_or(Ok(result), |error| Err(refusal(&error)))))
            }
            _ => {
                tracing::debug!("an agent sent a frame that is not JSON-RPC");
                None
            }
        }
    }

    fn send(&mut self, mut frame: Value, key: &str, body: Value) {
        frame[key] = body;
        if self.versioned {
            frame["jsonrpc"] = "2.0".into();
        }
        self.outgoing.push(frame);
    }
}

fn refusal(error: &Value) -> Refusal {
    Refusal {
        code: error["code"].as_i64().unwrap_or_default(),
        message: error["message"].as_str().map_or_else(|| error.to_string(), str::to_owned),
        data: error["data"].clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_with_the_id_of_our_call_is_not_its_reply() {
        let mut rpc = Rpc::bare();
        rpc.call("ours", json!({}), "purpose");
        assert_eq!(rpc.take_outgoing(), [json!({"id": 1, "method": "ours", "params": {}})]);
        let request = rpc.receive(json!({"id": 1, "method": "theirs"}));
        assert!(matches!(request, Some(Incoming::Request { .. })));
        assert_eq!(rpc.receive(json!({"id": 1, "result": 7})), Some(Incoming::Reply("purpose", Ok(json!(7)))));
    }

    #[test]
    fn a_repeated_or_abandoned_reply_is_ignored() {
        let mut rpc = Rpc::bare();
        rpc.call("a", json!({}), 'a');
        rpc.call("b", json!({}), 'b');
        assert_eq!(rpc.abandon(|&purpose| purpose == 'a'), ['a']);
        assert_eq!(rpc.receive(json!({"id": 1, "result": null})), None);
        assert_eq!(rpc.receive(json!({"id": 2, "result": null})), Some(Incoming::Reply('b', Ok(Value::Null))));
        assert_eq!(rpc.receive(json!({"id": 2, "result": null})), None);
    }

    #[test]
    fn an_error_of_any_shape_is_a_refusal_with_words() {
        let mut rpc = Rpc::bare();
        rpc.call("a", json!({}), ());
        let Some(Incoming::Reply((), Err(refusal))) = rpc.receive(json!({"id": 1, "error": "no"})) else { panic!() };
        assert_eq!(refusal.to_string(), "\"no\"");
    }

    #[test]
    fn an_unknown_request_is_refused_under_its_own_id() {
        let mut rpc = Rpc::<()>::standard();
        rpc.refuse(RequestId(json!("x")), "fs/read");
        let error = json!({"code": -32601, "message": "turnwatch does not support fs/read"});
        assert_eq!(rpc.take_outgoing(), [json!({"jsonrpc": "2.0", "id": "x", "error": error})]);
    }
}
