"""The jobs of programs/python_hosts.py. With a `prefix`, the runtime writes its own profile."""

import json
import sys

from tests.hosts.running import PROGRAMS
from tests.models.decoder import WIDTH, WORDS, genai_decoder

PROGRAM = sys.executable, PROGRAMS / "python_hosts.py"


def generate(folder, prefix=None):
    (folder / "decoder.onnx").write_bytes(genai_decoder())
    decoder = {
        "filename": "decoder.onnx",
        "session_options": {"enable_profiling": str(prefix)} if prefix else {},
        "hidden_size": WIDTH,
        "head_size": WIDTH,
        "num_attention_heads": 1,
        "num_key_value_heads": 1,
        "num_hidden_layers": 1,
        "inputs": {"past_key_names": "past.%d.key", "past_value_names": "past.%d.value"},
        "outputs": {
            "present_key_names": "present.%d.key",
            "present_value_names": "present.%d.value",
        },
    }
    # No token ends the text, because the model never chooses the last word.
    tokens = dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"), WORDS - 1)
    model = {"type": "llama", "vocab_size": WORDS, "context_length": 32, "decoder": decoder}
    config = {"model": model | tokens, "search": {"max_length": 32}}
    (folder / "genai_config.json").write_text(json.dumps(config))
    return f"generate={folder}"


def sherpa(prefix=None):
    if not prefix:
        return "sherpa=cpu"
    prefix.with_suffix(".txt").write_text(f"ProfilingFilePrefix={prefix}\n")
    return f"sherpa=cpu:{prefix.with_suffix('.txt')}"
