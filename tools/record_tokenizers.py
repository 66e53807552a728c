"""Records what Hugging Face's tokenizers give, for ctensor.models to be compared with.

    record_tokenizers.py FILE            small tokenizers of each kind, for the package's tests
    record_tokenizers.py FILE NAME...    published ones, on many more strings
"""

import json
import lzma
import random
import sys
from pathlib import Path

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, processors, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre
from transformers import AutoTokenizer, PreTrainedTokenizerFast
from transformers.utils import cached_file

FRAGMENTS = [
    *"The the quick brown fox isn't they'll I'M we've unbelievable banana aaaaaaa abababab".split(),
    *"naïve Ångström İstanbul straße ǅ ﬁn e\u0301 ΟΔΟΣ οδός Привет мир שלום مَرْحَبًا".split(),
    *"नमस्ते สวัสดี 你好世界 こんにちは ガギ 한국어 ＡＢ 😀 👩‍👩‍👧 🇫🇷 𝐀𝐁 ½ ٣٤ x² 2024 3.14".split(),
    *"[SEP] [CLS] <s> </s> <|start|> <|end|> <mask> <think> NEW NA ## ##s \\ $0 \\E".split(),
    *". , ! ? ' \" -- ... ( ) « » — ¿ 、 _ ^ `".split(),
    *[" ", "  ", "\n", "\n\n", "\r\n", "\t", "\xa0", "\u3000", "\u2028", "\x85", "\x0b", "\x1c"],
    *["\ufeff", "\ufeff\ufeff", "\u200b", "\xad", "\x01", "\x7f", "\ufffd", "\U000f0000"],
    "z" * 101,
]
SPECIAL = ["[UNK]", "[CLS]", "[SEP]", "<s>", "</s>", "<|start|>", "<|end|>"]
SPLIT = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
SPLIT += r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"

TEMPLATES = [
    "{% for m in messages %}{% if loop.first and messages[0]['role'] != 'system' %}"
    "{{ '<|start|>system\nBe brief.<|end|>\\n' }}{% endif %}"
    "{{'<|start|>' + m['role'] + '\n' + m['content'] + '<|end|>' + '\n'}}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|start|>assistant\n' }}{% endif %}",
    """{{- bos_token }}
{%- if tools is not none or extras is defined %}{{ tools | tojson(indent=2) }}{% endif %}
{%- if not day is defined %}{% set day = "1 May" if strftime_now is defined else "never" %}
{%- endif %}
{#- The system's words come first. #}
{%- if messages[0].role == 'system' %}
    {%- set system = messages[0]['content']|trim %}
    {%- set messages = messages[1:] %}
{%- else %}
    {%- set system = "" %}
{%- endif %}
{{- "<|" ~ 'start' ~ "|>" + day + "\\n\\n" + system }}
{%- for m in messages %}
    {%- if not (m.role in ['tool', 'other'] or 'calls' in m) %}
        {{- '<|start|>' + m.role | capitalize + ': ' + m.content.strip() + eos_token }}
    {%- elif m.calls | length > 1 %}
        {%- for name, value in m.calls | items %}{{ name }}{% endfor %}
    {%- endif %}
{%- endfor %}
""",
    """{% for m in messages %}
  {% set last = loop.index0 % 2 == 1 and m['role'] not in 'user' %}
  {% if last %}
    {{ loop.index }}/{{ messages | length - 1 }} {{ last }} {{ m.content }}{{ eos_token }}
  {%+ elif loop.last +%}
{% generation %}{{ messages[-1].content }} }} {{ "}} %}" }}{% endgeneration %}
  {% endif %}
{% endfor %}{{ last }}
""",
]


def make_strings(count: int, is_any_character: bool = False) -> list[str]:
    def draw() -> str:
        if is_any_character and random.random() < 0.1:
            return chr(random.choice([random.randint(1, 0xD7FF), random.randint(0xE000, 0x1FFFF)]))
        return random.choice(FRAGMENTS) + random.choice(["", " ", " "])

    return ["", *FRAGMENTS] + [
        "".join(draw() for _ in range(random.randint(1, 12))) for _ in range(count)
    ]


def train(model, normalizer, splitter, processor=None, added=()) -> Tokenizer:
    tokenizer = Tokenizer(model)
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, splitter
    tokenizer.post_processor = processor
    if isinstance(model, models.BPE):
        alphabet = pre.ByteLevel.alphabet()
        trainer = trainers.BpeTrainer(
            vocab_size=400, special_tokens=SPECIAL, initial_alphabet=alphabet, show_progress=False
        )
        tokenizer.decoder = decoders.ByteLevel()
    else:
        trainer = trainers.WordPieceTrainer(
            vocab_size=280, special_tokens=SPECIAL, limit_alphabet=90, show_progress=False
        )
        tokenizer.decoder = decoders.WordPiece()
    tokenizer.train_from_iterator(make_strings(300), trainer)
    tokenizer.add_tokens(list(added))
    return tokenizer


def shuffle_merges(tokenizer: Tokenizer) -> Tokenizer:
    """Gives some merges an earlier rank than those that make their halves."""
    spec = json.loads(tokenizer.to_str())
    random.shuffle(spec["model"]["merges"])
    return Tokenizer.from_str(json.dumps(spec))


def make_small_tokenizers() -> dict[str, Tokenizer]:
    def word_piece() -> models.WordPiece:
        return models.WordPiece(unk_token="[UNK]")

    def byte_level(**settings: bool) -> pre.ByteLevel:
        return pre.ByteLevel(**{"add_prefix_space": False, **settings})

    bert = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    opening = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 3)])
    added = [
        AddedToken("<think>", normalized=False), AddedToken("NEW", single_word=True),
        AddedToken("<mask>", lstrip=True, rstrip=True, normalized=False), AddedToken("  "),
    ]
    steps = [norm.NFKD(), norm.StripAccents(), norm.Lowercase(), norm.Replace("--", "$1\\")]
    return {
        "uncased": train(word_piece(), norm.BertNormalizer(), pre.BertPreTokenizer(), bert, added),
        "cased": train(
            word_piece(), norm.BertNormalizer(lowercase=False), pre.BertPreTokenizer(), bert
        ),
        "steps": train(
            word_piece(), norm.Sequence([*steps, norm.Strip()]),
            pre.Sequence([pre.WhitespaceSplit(), pre.Punctuation("contiguous"), pre.Whitespace()]),
        ),
        "gpt2": train(models.BPE(), None, byte_level(), added=added),
        "roberta": train(
            models.BPE(), norm.Lowercase(), byte_level(add_prefix_space=True),
            processors.RobertaProcessing(("</s>", 4), ("<s>", 3)), added,
        ),
        "digits": shuffle_merges(
            train(models.BPE(), norm.NFC(), pre.Sequence([pre.Digits(True), byte_level()]))
        ),
        "llama": shuffle_merges(train(
            models.BPE(ignore_merges=True), None,
            pre.Sequence([pre.Split(Regex(SPLIT), "isolated"), byte_level(use_regex=False)]),
            processors.Sequence([processors.ByteLevel(), opening]),
        )),
    }


def record_ids(tokenizer: Tokenizer, strings: list[str]) -> dict:
    tokenizer.encode_special_tokens = True
    tokenizer.no_padding()
    tokenizer.no_truncation()
    ids = [encoding.ids for encoding in tokenizer.encode_batch(strings)]
    return {"ids": ids, "decoded": tokenizer.decode_batch(ids)}


def record_chats(tokenizer) -> list[dict]:
    turns = zip(["system", "user", "assistant", "user"], [" Be kind. ", "\n2 + 2?", "4 ", "Why é"])
    messages = [{"role": role, "content": content} for role, content in turns]
    return [
        {"messages": some, "ids": tokenizer.apply_chat_template(
            some, add_generation_prompt=True, return_dict=False
        )}
        for some in (messages, messages[1:], messages[1:2])
    ]


def record_small() -> dict:
    strings = make_strings(150)
    tokenizers = make_small_tokenizers()
    chats = []
    for template in TEMPLATES:
        config = {"chat_template": template, "bos_token": "<s>", "eos_token": "</s>"}
        copy = Tokenizer.from_str(tokenizers["llama"].to_str())
        cases = record_chats(PreTrainedTokenizerFast(tokenizer_object=copy, **config))
        chats.append({"config": config, "cases": cases})
    return {"strings": strings, "chats": chats, "tokenizers": {
        name: {"json": tokenizer.to_str(), **record_ids(tokenizer, strings)}
        for name, tokenizer in tokenizers.items()
    }}


def record_published(names: list[str]) -> dict:
    strings = make_strings(5000, is_any_character=True)
    recorded = {}
    for name in names:
        tokenizer = AutoTokenizer.from_pretrained(name)
        # transformers rebuilds some steps from the tokenizer's class, and drops SmolLM2's Digits.
        path = cached_file(name, "tokenizer.json", _raise_exceptions_for_missing_entries=False)
        backend = Tokenizer.from_file(path) if path else tokenizer.backend_tokenizer
        tokenizer.backend_tokenizer.pre_tokenizer = backend.pre_tokenizer
        chats = record_chats(tokenizer) if tokenizer.chat_template else []
        recorded[name] = {"chats": chats, **record_ids(backend, strings)}
    return {"strings": strings, "tokenizers": recorded}


if __name__ == "__main__":
    random.seed(1)
    recorded = record_published(sys.argv[2:]) if sys.argv[2:] else record_small()
    Path(sys.argv[1]).write_bytes(lzma.compress(json.dumps(recorded).encode(), preset=6))
