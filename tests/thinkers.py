"""Tokenizers of thinking models: SmolLM2's vocabulary, with thinking tokens and a thinking model's template."""

from transformers import AutoTokenizer

from experiments.servers import MODEL

BOS, EOS = "<｜begin▁of▁sentence｜>", "<｜end▁of▁sentence｜>"

# It has the habits of the published templates: it holds BOS, opens the thought, and strips earlier ones.
OPENS = (
    "{{ bos_token }}{% for m in messages %}"
    "{% if m.role == 'assistant' %}<｜Assistant｜>{{ m.content.split('</think>')[-1] }}{{ eos_token }}"
    "{% elif m.role == 'user' %}<｜User｜>{{ m.content }}{% else %}{{ m.content }}{% endif %}"
    "{% endfor %}<｜Assistant｜><think>{{ '\\n' }}"
)

# It has SmolLM3's habits: it prints the date, and has a thinking switch that the system message can override.
HYBRID = (
    "{% set system = messages[0].content if messages[0].role == 'system' else '' %}"
    "<|im_start|>system\nDate: {{ strftime_now('%d %B %Y') }}. {{ persona }} {{ system }}<|im_end|>\n"
    "{% for m in messages if m.role != 'system' %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant\n"
    "{% if enable_thinking is false or '/no_think' in system %}{{ '<think>\\n\\n</think>\\n' }}{% endif %}"
)


def thinker(folder, template):
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    tokenizer.add_tokens(["<think>", "</think>"])  # Added but not special, as in the published tokenizers.
    if "<｜User｜>" in template:
        tokenizer.add_tokens(["<｜User｜>", "<｜Assistant｜>"])
        tokenizer.add_special_tokens({"bos_token": BOS, "eos_token": EOS})
        tokenizer.add_bos_token = True
    tokenizer.chat_template = template
    tokenizer.save_pretrained(folder)
    return str(folder)


def speaker(folder, template, tokens):
    """SmolLM2's vocabulary, with another family's template and special tokens."""
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    tokenizer.add_tokens(tokens, special_tokens=True)
    tokenizer.chat_template = template
    tokenizer.save_pretrained(folder)
    return str(folder)
