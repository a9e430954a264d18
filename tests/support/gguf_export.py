"""A Llama such as SmolLM2 as a GGUF file, since llama.cpp's conda build comes with no converter."""

import json

import gguf
from transformers import AutoModelForCausalLM, AutoTokenizer


def export(name, path, precision="F32"):
    """Matrices are stored in `precision`: F32, F16, BF16 or Q8_0."""
    model = AutoModelForCausalLM.from_pretrained(name)
    tokenizer, config = AutoTokenizer.from_pretrained(name), model.config
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])

    tokens = tokenizer.convert_ids_to_tokens(range(config.vocab_size))
    tokens = [token or f"<unused {at}>" for at, token in enumerate(tokens)]
    added, kinds = tokenizer.get_added_vocab(), gguf.TokenType
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.CONTROL if token in added else kinds.NORMAL for token in tokens])
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(False)
    writer.add_chat_template(tokenizer.chat_template)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for key, weight in model.named_parameters():
        if "q_proj" in key or "k_proj" in key:
            # llama.cpp rotates neighbouring dimensions, where transformers pairs the two halves.
            halves = weight.reshape(-1, 2, config.head_dim // 2, config.hidden_size)
            weight = halves.transpose(1, 2).reshape(weight.shape)
        kind = gguf.GGMLQuantizationType[precision if weight.ndim == 2 else "F32"]
        stored = gguf.quantize(weight.detach().float().numpy(), kind)
        writer.add_tensor(names.get_name(key, [".weight"]), stored, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
