//! Puts a Llama-shaped model from Hugging Face into llama.cpp's file format, with its weights as they are.
//!
//! llama.cpp's own converter would need PyTorch, which is ten times the size of the model.

use std::fs;
use std::path::Path;

use safetensors::{Dtype, SafeTensors};
use serde_json::Value;

const ALIGNMENT: usize = 32;
/// The format's numbers for the types of tensors.
const F32: u32 = 0;
const BF16: u32 = 30;
/// The format's numbers for the types of tokens.
const ORDINARY_TOKEN: i32 = 1;
const CONTROL_TOKEN: i32 = 3;

/// Each tensor's name at Hugging Face and in llama.cpp.
const TENSOR_NAMES: [(&str, &str); 12] = [
    ("model.embed_tokens", "token_embd"),
    ("model.norm", "output_norm"),
    ("model.layers", "blk"),
    ("input_layernorm", "attn_norm"),
    ("post_attention_layernorm", "ffn_norm"),
    ("self_attn.q_proj", "attn_q"),
    ("self_attn.k_proj", "attn_k"),
    ("self_attn.v_proj", "attn_v"),
    ("self_attn.o_proj", "attn_output"),
    ("mlp.gate_proj", "ffn_gate"),
    ("mlp.up_proj", "ffn_up"),
    ("mlp.down_proj", "ffn_down"),
];

/// A value in the file's header.
enum Field {
    Number(u32),
    Signed(i32),
    Float(f32),
    Flag(bool),
    Text(String),
    List(Vec<Field>),
}

impl Field {
    fn kind(&self) -> u32 {
        match self {
            Self::Number(_) => 4,
            Self::Signed(_) => 5,
            Self::Float(_) => 6,
            Self::Flag(_) => 7,
            Self::Text(_) => 8,
            Self::List(_) => 9,
        }
    }

    fn bytes(&self) -> Vec<u8> {
        match self {
            Self::Number(number) => number.to_le_bytes().into(),
            Self::Signed(number) => number.to_le_bytes().into(),
            Self::Float(number) => number.to_le_bytes().into(),
            Self::Flag(flag) => vec![u8::from(*flag)],
            Self::Text(text) => [&size(text.len()), text.as_bytes()].concat(),
            Self::List(items) => {
                let values = Vec::from_iter(items.iter().flat_map(Self::bytes));
                [&items[0].kind().to_le_bytes()[..], &size(items.len()), &values].concat()
            }
        }
    }
}

fn size(size: usize) -> [u8; 8] {
    (size as u64).to_le_bytes()
}

fn read_json(folder: &Path, name: &str) -> Value {
    serde_json::from_slice(&fs::read(folder.join(name)).unwrap()).unwrap()
}

/// The model in `folder`, as a GGUF file.
pub fn convert(folder: &Path) -> Vec<u8> {
    let config = read_json(folder, "config.json");
    let stored = fs::read(folder.join("model.safetensors")).unwrap();
    let tensors = SafeTensors::deserialize(&stored).unwrap().tensors();
    let fields = fields(folder, &config);

    let mut header = [b"GGUF", &3_u32.to_le_bytes()[..], &size(tensors.len()), &size(fields.len())].concat();
    for (name, field) in fields {
        header.extend([Field::Text(name.into()).bytes(), field.kind().to_le_bytes().into(), field.bytes()].concat());
    }
    let head_size = config["hidden_size"].as_u64().unwrap() / config["num_attention_heads"].as_u64().unwrap();
    let mut data = Vec::new();
    for (name, tensor) in tensors {
        assert_eq!(tensor.dtype(), Dtype::BF16);
        let name = TENSOR_NAMES.iter().fold(name, |name, (theirs, ours)| name.replace(theirs, ours));
        let (kind, weights) = match tensor.shape() {
            [_] => (F32, tensor.data().chunks(2).flat_map(|half| [0, 0, half[0], half[1]]).collect()),
            [_, columns] if name.contains("attn_q") || name.contains("attn_k") => {
                (BF16, pair_rows(tensor.data(), 2 * columns, head_size as usize))
            }
            _ => (BF16, tensor.data().to_vec()),
        };
        header.extend(Field::Text(name).bytes());
        header.extend((tensor.shape().len() as u32).to_le_bytes());
        header.extend(tensor.shape().iter().rev().flat_map(|length| size(*length)));
        header.extend([&kind.to_le_bytes()[..], &size(data.len())].concat());
        data.extend(weights);
        data.resize(data.len().next_multiple_of(ALIGNMENT), 0);
    }
    header.resize(header.len().next_multiple_of(ALIGNMENT), 0);
    [header, data].concat()
}

/// Hugging Face rotates each row of a head's first half with one of its second, and llama.cpp with its neighbour.
fn pair_rows(weights: &[u8], row_bytes: usize, head_rows: usize) -> Vec<u8> {
    let mut paired = Vec::new();
    for head in weights.chunks(row_bytes * head_rows) {
        let (first, second) = head.split_at(head.len() / 2);
        first
            .chunks(row_bytes)
            .zip(second.chunks(row_bytes))
            .for_each(|(one, other)| paired.extend([one, other].concat()));
    }
    paired
}

fn fields(folder: &Path, config: &Value) -> Vec<(&'static str, Field)> {
    let number = |key: &str| Field::Number(config[key].as_u64().unwrap() as u32);
    let float = |key: &str| Field::Float(config[key].as_f64().unwrap() as f32);
    let text = |value: &Value| Field::Text(value.as_str().unwrap().into());
    let tokenizer = read_json(folder, "tokenizer.json");
    let mut tokens = Vec::from_iter(tokenizer["model"]["vocab"].as_object().unwrap());
    tokens.sort_by_key(|(_, id)| id.as_u64());
    let added = tokenizer["added_tokens"].as_array().unwrap();
    let token_kind = |id: &Value| if added.iter().any(|it| it["id"] == *id) { CONTROL_TOKEN } else { ORDINARY_TOKEN };
    vec![
        ("general.architecture", Field::Text("llama".into())),
        ("llama.block_count", number("num_hidden_layers")),
        ("llama.context_length", number("max_position_embeddings")),
        ("llama.embedding_length", number("hidden_size")),
        ("llama.feed_forward_length", number("intermediate_size")),
        ("llama.attention.head_count", number("num_attention_heads")),
        ("llama.attention.head_count_kv", number("num_key_value_heads")),
        ("llama.attention.layer_norm_rms_epsilon", float("rms_norm_eps")),
        ("llama.rope.freq_base", float("rope_theta")),
        ("tokenizer.ggml.model", Field::Text("gpt2".into())),
        ("tokenizer.ggml.pre", Field::Text("smollm".into())),
        ("tokenizer.ggml.tokens", Field::List(tokens.iter().map(|(token, _)| Field::Text((*token).clone())).collect())),
        (
            "tokenizer.ggml.token_type",
            Field::List(tokens.iter().map(|(_, id)| Field::Signed(token_kind(id))).collect()),
        ),
        (
            "tokenizer.ggml.merges",
            Field::List(tokenizer["model"]["merges"].as_array().unwrap().iter().map(text).collect()),
        ),
        ("tokenizer.ggml.bos_token_id", number("bos_token_id")),
        ("tokenizer.ggml.eos_token_id", number("eos_token_id")),
        ("tokenizer.ggml.add_bos_token", Field::Flag(false)),
        ("tokenizer.chat_template", text(&read_json(folder, "tokenizer_config.json")["chat_template"])),
    ]
}
