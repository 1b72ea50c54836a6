//! The bookkeeping of JSON-RPC in both directions. It does no I/O: frames go in, and frames come out.

use serde::Deserialize;
use serde_json::{Value, json};
use serde_with::apply;
use tokio::time::Instant;

use super::json::{self, or_default};
use super::open_calls::OpenCalls;

pub const METHOD_NOT_FOUND: i64 = -32601;

/// Our end of a JSON-RPC connection. Each call carries a `Purpose`, which comes back with its reply.
pub struct Rpc<Purpose> {
    pub calls: OpenCalls<Purpose>,
    /// The value of each frame's `jsonrpc` field, if the agent expects one.
    version: Option<&'static str>,
    outgoing: Vec<Value>,
}

/// A frame from the agent.
#[derive(Debug, PartialEq)]
pub enum RpcMessage<Purpose> {
    Reply(Purpose, RpcResult),
    Request(RpcRequest),
    Notification { method: String, params: Value },
}

/// The reply to a call.
pub type RpcResult = Result<Value, RpcError>;

/// A call from the agent, which waits until it gets [`Rpc::reply`] or [`Rpc::refuse`].
#[derive(Debug, PartialEq)]
pub struct RpcRequest {
    pub id: RpcRequestId,
    pub method: String,
    pub params: Value,
}

/// The agent's number or name for an [`RpcRequest`]. It has nothing to do with our own ids, which it may equal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RpcRequestId(pub Value);

/// An error in reply to a call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RpcError {
    pub code: i64,
    pub message: String,
    pub data: Value,
}

/// An [`RpcError`] as it comes, with any of its fields missing.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
struct RawRpcError {
    code: i64,
    message: Option<String>,
    data: Value,
}

impl RpcError {
    /// Reads an error of any shape. One without a message is quoted whole.
    fn read(error: &Value) -> Self {
        let RawRpcError { code, message, data } = json::read(error);
        Self { code, message: message.unwrap_or_else(|| error.to_string()), data }
    }

    pub fn is_unknown_method(&self) -> bool {
        self.code == METHOD_NOT_FOUND
    }
}

impl<Purpose> Rpc<Purpose> {
    /// A connection whose frames say `"jsonrpc": "2.0"`.
    pub fn standard() -> Self {
        Self { version: Some("2.0"), ..Self::unversioned() }
    }

    /// A connection whose frames have no `jsonrpc` field.
    pub fn unversioned() -> Self {
        Self { calls: OpenCalls::default(), version: None, outgoing: Vec::new() }
    }

    /// Makes a call that waits for its reply without limit.
    pub fn call(&mut self, method: &str, params: Value, purpose: Purpose) {
        self.call_until(method, params, purpose, None);
    }

    /// Makes a call that [`OpenCalls::take_expired`] gives up on at `deadline`.
    pub fn call_until(&mut self, method: &str, params: Value, purpose: Purpose, deadline: Option<Instant>) {
        let id = self.calls.open(purpose, deadline);
        self.send(json!({"id": id, "method": method, "params": params}));
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.send(json!({"method": method, "params": params}));
    }

    pub fn reply(&mut self, id: RpcRequestId, result: Value) {
        self.send(json!({"id": id.0, "result": result}));
    }

    /// Answers a call of a method that we do not serve, so that the agent does not wait for ever.
    pub fn refuse(&mut self, id: RpcRequestId, method: &str) {
        let error = json!({"code": METHOD_NOT_FOUND, "message": format!("turnwatch does not support {method}")});
        self.send(json!({"id": id.0, "error": error}));
    }

    /// Takes the frames to write, in order.
    pub fn take_outgoing(&mut self) -> Vec<Value> {
        std::mem::take(&mut self.outgoing)
    }

    /// Reads a frame. Returns `None` if it is not JSON-RPC, or if it replies to no open call.
    pub fn receive(&mut self, frame: Value) -> Option<RpcMessage<Purpose>> {
        let Value::Object(mut frame) = frame else { return None };
        // The fields are moved out and not deserialized, since a frame can hold many megabytes.
        let mut take = |key| frame.remove(key).filter(|value| !value.is_null());
        let params = take("params").unwrap_or_default();
        match (take("id"), take("method")) {
            (Some(id), Some(Value::String(method))) => {
                Some(RpcMessage::Request(RpcRequest { id: RpcRequestId(id), method, params }))
            }
            (None, Some(Value::String(method))) => Some(RpcMessage::Notification { method, params }),
            (Some(id), None) => {
                let purpose = self.calls.close(id.as_u64()?)?;
                let result = match take("error") {
                    Some(error) => Err(RpcError::read(&error)),
                    None => Ok(take("result").unwrap_or_default()),
                };
                Some(RpcMessage::Reply(purpose, result))
            }
            _ => {
                tracing::debug!("an agent sent a frame that is not JSON-RPC");
                None
            }
        }
    }

    fn send(&mut self, mut frame: Value) {
        if let Some(version) = self.version {
            frame["jsonrpc"] = version.into();
        }
        self.outgoing.push(frame);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_with_the_id_of_our_call_is_not_its_reply() {
        let mut rpc = Rpc::unversioned();
        rpc.call("ours", json!({}), "purpose");
        assert_eq!(rpc.take_outgoing(), [json!({"id": 1, "method": "ours", "params": {}})]);
        let request = rpc.receive(json!({"id": 1, "method": "theirs"}));
        assert!(matches!(request, Some(RpcMessage::Request(_))));
        assert_eq!(rpc.receive(json!({"id": 1, "result": 7})), Some(RpcMessage::Reply("purpose", Ok(json!(7)))));
    }

    #[test]
    fn a_repeated_or_abandoned_reply_is_ignored() {
        let mut rpc = Rpc::unversioned();
        rpc.call("a", json!({}), 'a');
        rpc.call("b", json!({}), 'b');
        rpc.calls.abandon(|&purpose| purpose == 'a');
        assert_eq!(rpc.receive(json!({"id": 1, "result": null})), None);
        assert_eq!(rpc.receive(json!({"id": 2, "result": null})), Some(RpcMessage::Reply('b', Ok(Value::Null))));
        assert_eq!(rpc.receive(json!({"id": 2, "result": null})), None);
    }

    #[test]
    fn an_error_of_any_shape_has_a_message() {
        let mut rpc = Rpc::unversioned();
        rpc.call("a", json!({}), ());
        let Some(RpcMessage::Reply((), Err(error))) = rpc.receive(json!({"id": 1, "error": "no"})) else { panic!() };
        assert_eq!(error.message, "\"no\"");
    }

    #[test]
    fn an_unknown_request_is_refused_under_its_own_id() {
        let mut rpc = Rpc::<()>::standard();
        rpc.refuse(RpcRequestId(json!("x")), "fs/read");
        let error = json!({"code": -32601, "message": "turnwatch does not support fs/read"});
        assert_eq!(rpc.take_outgoing(), [json!({"jsonrpc": "2.0", "id": "x", "error": error})]);
    }
}
