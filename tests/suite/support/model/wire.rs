//! Writes a reply in the API that the request came in.

use std::io;

use axum::Json;
use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::ModelRequest;
use super::request::ModelApi;
use super::script::{ModelOutput, ModelReply};
use super::tools::ToolCall;

/// What a cut stream gets to say.
const FRAGMENT: &str = "This breaks off in the";

/// Writes the response. It stops where the reply is held, until `delivery` is done.
pub(super) async fn respond(
    request: &ModelRequest,
    reply: &ModelReply,
    delivery: impl Future<Output = ()> + Send + 'static,
) -> Response {
    if let ModelOutput::Failure(status, message) = &reply.output {
        delivery.await;
        return failure(request.api, *status, message);
    }
    let (content_type, mut early, late) = if request.streams {
        let (early, late) = EventStream::of(request, reply);
        ("text/event-stream", early, late)
    } else {
        ("application/json", String::new(), whole(request, reply).to_string())
    };
    let late = match reply.output {
        // Responses has a closing event to leave out. The others notice a cut only if the connection breaks.
        ModelOutput::Cut if request.api != ModelApi::Responses => Err(io::Error::other("cut by the script")),
        _ => Ok(late),
    };
    early.push('\n');
    let rest = async {
        // Lets the server flush what came before.
        tokio::task::yield_now().await;
        delivery.await;
        late
    };
    let body = Body::from_stream(stream::iter([Ok(early)]).chain(stream::once(rest)));
    ([(header::CONTENT_TYPE, content_type)], body).into_response()
}

fn failure(api: ModelApi, status: u16, message: &str) -> Response {
    let body = match api {
        ModelApi::Gemini => json!({"error": {"code": status, "message": message}}),
        _ => json!({"type": "error", "error": {"type": "invalid_request_error", "message": message}}),
    };
    (StatusCode::from_u16(status).unwrap(), Json(body)).into_response()
}

/// The reply to a request that asks for no stream, which Codex never sends.
fn whole(request: &ModelRequest, reply: &ModelReply) -> Value {
    let gemini = request.api == ModelApi::Gemini;
    let parts = match &reply.output {
        ModelOutput::Text(text) if gemini => json!([{"text": text}]),
        ModelOutput::Text(text) => json!([{"type": "text", "text": text}]),
        ModelOutput::Call(call) if gemini => json!([function_call(call)]),
        ModelOutput::Call(call) => json!([tool_use(call, &call.input)]),
        _ => json!([]),
    };
    if gemini { last_candidate(parts) } else { message(request, parts, stop_reason(reply).into()) }
}

/// A stream of server-sent events in the making.
struct EventStream {
    api: ModelApi,
    written: String,
    /// Numbers the messages or content blocks of this response.
    index: usize,
    id: String,
}

impl EventStream {
    /// The events before the reply's hold, and those after it.
    fn of(request: &ModelRequest, reply: &ModelReply) -> (String, String) {
        let mut events = Self { api: request.api, written: String::new(), index: 0, id: new_id("resp") };
        events.open(request);
        if let Some(text) = &reply.narration {
            events.start_text("commentary");
            events.add_text(text);
            events.end_text("commentary", text);
        }
        let (lead, rest) = match &reply.output {
            ModelOutput::Text(text) => text.split_at(reply.lead),
            ModelOutput::Cut => (FRAGMENT, ""),
            _ => ("", ""),
        };
        if let ModelOutput::Text(_) | ModelOutput::Cut = reply.output {
            events.start_text("final_answer");
            events.add_text(lead);
        }
        let early = std::mem::take(&mut events.written);
        match &reply.output {
            ModelOutput::Cut => return (early, "\n".into()),
            ModelOutput::Text(text) => {
                events.add_text(rest);
                events.end_text("final_answer", text);
            }
            ModelOutput::Call(call) => events.call(call),
            ModelOutput::Nothing | ModelOutput::Failure(..) => {}
        }
        events.close(reply);
        (early, events.written)
    }

    fn send(&mut self, event: Value) {
        if let Some(kind) = event["type"].as_str() {
            self.written += &format!("event: {kind}\n");
        }
        self.written += &format!("data: {event}\n\n");
    }

    fn open(&mut self, request: &ModelRequest) {
        match self.api {
            ModelApi::Responses => self.send(json!({"type": "response.created", "response": {"id": self.id}})),
            ModelApi::Messages => {
                self.send(json!({"type": "message_start", "message": message(request, json!([]), Value::Null)}));
            }
            ModelApi::Gemini => {}
        }
    }

    fn item_id(&self) -> String {
        format!("msg_{}_{}", self.id, self.index)
    }

    fn item(&self, phase: &str, content: Value) -> Value {
        json!({"type": "message", "id": self.item_id(), "role": "assistant", "phase": phase, "content": content})
    }

    fn start_text(&mut self, phase: &str) {
        match self.api {
            ModelApi::Responses => {
                self.send(json!({"type": "response.output_item.added", "item": self.item(phase, json!([]))}));
            }
            ModelApi::Messages => self.start_block(json!({"type": "text", "text": ""})),
            ModelApi::Gemini => {}
        }
    }

    fn add_text(&mut self, text: &str) {
        match self.api {
            _ if text.is_empty() => {}
            ModelApi::Responses => {
                self.send(json!({"type": "response.output_text.delta", "item_id": self.item_id(), "delta": text}));
            }
            ModelApi::Messages => self.add_to_block(json!({"type": "text_delta", "text": text})),
            ModelApi::Gemini => self.send(candidate(json!([{"text": text}]))),
        }
    }

    fn end_text(&mut self, phase: &str, text: &str) {
        self.end_item(self.item(phase, json!([{"type": "output_text", "text": text}])));
    }

    fn call(&mut self, call: &ToolCall) {
        let mut item = match &call.input {
            Value::String(script) => json!({"type": "custom_tool_call", "input": script}),
            arguments => json!({"type": "function_call", "arguments": arguments.to_string()}),
        };
        item["call_id"] = new_id("call").into();
        item["name"] = call.name.clone().into();
        item["namespace"] = call.namespace.clone().into();
        match self.api {
            ModelApi::Responses => {}
            ModelApi::Messages => {
                self.start_block(tool_use(call, &json!({})));
                self.add_to_block(json!({"type": "input_json_delta", "partial_json": call.input.to_string()}));
            }
            ModelApi::Gemini => self.send(candidate(json!([function_call(call)]))),
        }
        self.end_item(item);
    }

    fn start_block(&mut self, block: Value) {
        self.send(json!({"type": "content_block_start", "index": self.index, "content_block": block}));
    }

    fn add_to_block(&mut self, delta: Value) {
        self.send(json!({"type": "content_block_delta", "index": self.index, "delta": delta}));
    }

    /// Ends an item. Only Responses repeats all of it then.
    fn end_item(&mut self, item: Value) {
        match self.api {
            ModelApi::Responses => self.send(json!({"type": "response.output_item.done", "item": item})),
            ModelApi::Messages => self.send(json!({"type": "content_block_stop", "index": self.index})),
            ModelApi::Gemini => {}
        }
        self.index += 1;
    }

    fn close(&mut self, reply: &ModelReply) {
        match self.api {
            ModelApi::Responses => {
                let usage = json!({"input_tokens": 100, "output_tokens": 20, "total_tokens": 120});
                self.send(json!({"type": "response.completed", "response": {"id": self.id, "usage": usage}}));
            }
            ModelApi::Messages => {
                let delta = json!({"stop_reason": stop_reason(reply)});
                self.send(json!({"type": "message_delta", "delta": delta, "usage": {"output_tokens": 20}}));
                self.send(json!({"type": "message_stop"}));
            }
            ModelApi::Gemini => self.send(last_candidate(json!([{"text": ""}]))),
        }
    }
}

fn new_id(prefix: &str) -> String {
    format!("{prefix}_{:016x}", fastrand::u64(..))
}

fn stop_reason(reply: &ModelReply) -> &'static str {
    match reply.output {
        ModelOutput::Call(_) => "tool_use",
        _ if reply.hits_output_limit => "max_tokens",
        _ => "end_turn",
    }
}

fn message(request: &ModelRequest, content: Value, stop_reason: Value) -> Value {
    json!({
        "type": "message", "id": new_id("msg"), "role": "assistant", "model": request.model, "content": content,
        "stop_reason": stop_reason, "usage": {"input_tokens": 100, "output_tokens": 1},
    })
}

fn tool_use(call: &ToolCall, input: &Value) -> Value {
    json!({"type": "tool_use", "id": new_id("toolu"), "name": call.name, "input": input})
}

fn function_call(call: &ToolCall) -> Value {
    json!({"functionCall": {"name": call.name, "args": call.input}})
}

fn candidate(parts: Value) -> Value {
    json!({"candidates": [{"index": 0, "content": {"role": "model", "parts": parts}}]})
}

fn last_candidate(parts: Value) -> Value {
    let mut last = candidate(parts);
    last["candidates"][0]["finishReason"] = "STOP".into();
    last["usageMetadata"] = json!({"promptTokenCount": 100, "candidatesTokenCount": 20, "totalTokenCount": 120});
    last
}
