//! Reads a request of any of the three APIs into one shape.

use serde_json::Value;

/// The API that a request came in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ModelApi {
    Responses,
    Messages,
    Gemini,
}

impl ModelApi {
    pub(super) fn at(path: &str) -> Option<Self> {
        match path.rsplit(['/', ':']).next()? {
            "responses" => Some(Self::Responses),
            "messages" => Some(Self::Messages),
            "generateContent" | "streamGenerateContent" => Some(Self::Gemini),
            _ => None,
        }
    }
}

/// The conversation as an agent sent it. Each list is oldest first.
#[derive(Clone, Debug)]
pub struct ModelRequest {
    pub model: String,
    pub effort: Option<String>,
    /// The system prompt, and everything in the developer's voice.
    pub system: String,
    /// Everything in the user's voice, with the context that the agent adds.
    pub prompts: Vec<String>,
    /// What the model said earlier.
    pub answers: Vec<String>,
    /// What the tools returned.
    pub results: Vec<String>,
    pub images: usize,
    pub(super) tools: Vec<OfferedTool>,
    pub(super) api: ModelApi,
    pub(super) streams: bool,
    wants_json: bool,
}

/// A tool that the agent offers the model.
#[derive(Clone, Debug)]
pub(super) struct OfferedTool {
    pub name: String,
    pub namespace: Option<String>,
}

impl ModelRequest {
    /// Whether any prompt, earlier answer or tool result contains the text.
    pub fn mentions(&self, text: &str) -> bool {
        [&self.prompts, &self.answers, &self.results].into_iter().flatten().any(|part| part.contains(text))
    }

    /// Whether the agent asks for a title, a summary or a suggested prompt. Such a request quotes the real prompt.
    pub(super) fn is_on_the_side(&self) -> bool {
        let wants_a_suggestion = self.prompts.iter().any(|prompt| prompt.contains("[SUGGESTION MODE"));
        self.tools.is_empty() || self.wants_json || wants_a_suggestion
    }

    pub(super) fn tool(&self, name: &str) -> Option<&OfferedTool> {
        self.tools.iter().find(|tool| tool.name == name)
    }

    pub(super) fn read(api: ModelApi, path: &str, body: Value) -> Self {
        let named_in_path = || path.rsplit(['/', ':']).nth(1).unwrap_or_default();
        let mut request = Self {
            model: body["model"].as_str().unwrap_or_else(named_in_path).to_owned(),
            effort: body["reasoning"]["effort"].as_str().or(body["output_config"]["effort"].as_str()).map(Into::into),
            system: text(&body["system"]),
            prompts: Vec::new(),
            answers: Vec::new(),
            results: Vec::new(),
            images: 0,
            tools: Vec::new(),
            api,
            wants_json: body["text"]["format"]["type"] == "json_schema",
            streams: body["stream"] == true || path.ends_with(":streamGenerateContent"),
        };
        request.read_tools(&body["tools"], None);
        match api {
            ModelApi::Responses => request.read_items(&body["input"]),
            ModelApi::Messages => list(&body["messages"]).iter().for_each(|one| request.read_message(one, "content")),
            ModelApi::Gemini => list(&body["contents"]).iter().for_each(|one| request.read_message(one, "parts")),
        }
        request
    }

    fn read_tools(&mut self, tools: &Value, namespace: Option<&str>) {
        for tool in list(tools) {
            let name = tool["name"].as_str();
            match (tool.get("tools").or(tool.get("functionDeclarations")), name) {
                (Some(group), _) => self.read_tools(group, name),
                (None, Some(name)) => {
                    self.tools.push(OfferedTool { name: name.into(), namespace: namespace.map(Into::into) })
                }
                (None, None) => {}
            }
        }
    }

    fn read_items(&mut self, items: &Value) {
        let mut objective = None;
        for item in list(items) {
            self.read_tools(&item["tools"], None);
            if item["role"] == "developer" {
                self.system += &text(&item["content"]);
            }
            match item.get("output") {
                Some(output) if item["name"] == "goal_objective" => objective = Some(text(output)),
                Some(output) => self.results.push(text(output)),
                None => self.read_message(item, "content"),
            }
        }
        // A goal's own turns have no prompt but a reminder, and the objective travels apart from it.
        if let Some(reminder) = self.prompts.iter_mut().rfind(|prompt| prompt.contains(r#"source="goal""#)) {
            reminder.extend(objective);
        }
    }

    fn read_message(&mut self, message: &Value, key: &str) {
        let from_model = message["role"] == "assistant" || message["role"] == "model";
        let content = &message[key];
        for part in content.as_array().map_or(std::slice::from_ref(content), Vec::as_slice) {
            if part["type"] == "tool_result" {
                self.results.push(text(&part["content"]));
            } else if let Some(result) = part.get("functionResponse") {
                self.results.push(result["response"].to_string());
            } else if part["type"] == "image" || part["type"] == "input_image" || part["inlineData"].is_object() {
                self.images += 1;
            } else {
                let voice = if from_model { &mut self.answers } else { &mut self.prompts };
                voice.extend(Some(text(part)).filter(|text| !text.is_empty()));
            }
        }
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(parts) => parts.iter().map(text).collect(),
        // Codex hands a helper its task as `encrypted_content`, though it is plain here.
        Value::Object(part) => part.get("text").or(part.get("encrypted_content")).map(text).unwrap_or_default(),
        _ => String::new(),
    }
}
