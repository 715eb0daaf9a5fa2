import pytest
import torch
import transformers

from experiments.servers import MODEL
from rrs_program.engines.local import LocalEngine
from rrs_program.engines.local.model import Model


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    # Torch's threads spin while they wait for each other, which is very slow beside a busy SGLang server.
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture(scope="module")
def tokenizer():
    return transformers.AutoTokenizer.from_pretrained(MODEL)


@pytest.fixture(scope="module")
def make_tiny(tmp_path_factory, tokenizer):
    def make(kind, **settings):
        tiny = {
            "vocab_size": len(tokenizer),
            "hidden_size": 48,
            "intermediate_size": 64,
            "num_hidden_layers": 2,
            "num_attention_heads": 6,
            "num_key_value_heads": 2,
            "head_dim": 8,
            "max_position_embeddings": 4096,
            "initializer_range": 0.3,  # Large enough for every earlier token to sway the next.
        }
        config = transformers.AutoConfig.for_model(kind, **tiny | settings)
        torch.manual_seed(0)
        folder = tmp_path_factory.mktemp(kind)
        transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        return str(folder)

    return make


@pytest.fixture(scope="module")
def tiny(make_tiny):
    return make_tiny("qwen2")


@pytest.fixture
def engine(tiny):
    return LocalEngine(tiny)


@pytest.fixture
def steps(monkeypatch):
    """The number of tokens that each sequence had computed, for each step of the model."""
    sizes, forward = [], Model.forward

    def counted(self, spans, states):
        sizes.append([len(span.tokens) for span in spans])
        return forward(self, spans, states)

    monkeypatch.setattr(Model, "forward", counted)
    return sizes
