"""8-bit inference, against float32."""

import shutil

import pytest
import torch
from huggingface_hub import constants
from safetensors.torch import load_file, save_file
from torch.nn.functional import kl_div

from experiments.servers import MODEL
from rrs_program import RRSError, connect
from rrs_program.engines.bridge import engine_of
from rrs_program.engines.local import LocalEngine
from rrs_program.engines.local.attention import Batch, Span
from rrs_program.engines.local.int8 import kernels
from rrs_program.engines.local.int8.attention import KernelBatch
from rrs_program.engines.local.int8.layers import KernelLinear, PortableLinear
from rrs_program.engines.local.model import Model
from rrs_program.engines.templates.template import unpack
from tests.engines.local.jobs import ENDLESS, alone, chat, job, noise, together


@pytest.fixture
def library():
    if isinstance(found := kernels.load(), str):
        pytest.skip(found)
    return found


@pytest.fixture
def fresh_kernels(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    kernels.load.cache_clear()
    yield
    kernels.load.cache_clear()


def error(found, expected):
    return float(((found - expected).norm(dim=-1) / expected.norm(dim=-1)).max())


@pytest.mark.parametrize(("outputs", "inputs"), [(16, 256), (100, 48), (1041, 700)])
def test_products_are_close_and_the_same_in_any_batch(library, outputs, inputs):
    torch.manual_seed(0)
    weight, bias, rows = torch.randn(outputs, inputs), torch.randn(outputs), torch.randn(135, inputs)
    rows[::2, 5] *= 300  # Real activations have such outliers.
    layer = KernelLinear(weight, bias, library)
    assert error(whole := layer(rows), rows @ weight.T + bias) < 0.03
    assert error(PortableLinear(weight, bias)(rows), rows @ weight.T + bias) < 0.03
    for size in (1, 2, 3, 5, 66):
        assert torch.equal(torch.cat([layer(part) for part in rows.split(size)]), whole)
    assert torch.equal(layer(torch.zeros(1, inputs))[0], bias)
    assert layer(torch.full((1, inputs), torch.nan)).isnan().all()
    with pytest.raises(TypeError, match="float32"):
        layer(rows.half())


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_weights_of_16_bits_are_packed_as_their_float32_values(library, dtype):
    torch.manual_seed(0)
    weight, rows = torch.randn(1041, 700).to(dtype), torch.randn(3, 700)
    assert torch.equal(KernelLinear(weight, None, library)(rows), KernelLinear(weight.float(), None, library)(rows))


def test_vnni_gives_the_same_bits_as_avx2(library, fresh_kernels, monkeypatch):
    # On a CPU without VNNI, this compares two builds for AVX2.
    monkeypatch.setattr(torch.cpu, "_is_vnni_supported", lambda: False)
    torch.manual_seed(0)
    weight, rows = torch.randn(100, 700), torch.randn(77, 700)
    plain, best = (KernelLinear(weight, None, each) for each in (kernels.load(), library))
    assert all(torch.equal(plain(rows[:size]), best(rows[:size])) for size in (*range(1, 10), 77))


def test_the_kernels_load_where_they_cannot_be_kept(library, fresh_kernels, tmp_path):
    (tmp_path / "rrs").write_text("Not a folder.")
    assert kernels.load().weights_size(32, 256) == library.weights_size(32, 256)


def test_the_largest_sums_do_not_overflow(library):
    # The rows that the rotation turns into one value, or into 2, 4, ... equal ones, each times itself and its negative.
    hadamard = torch.ones(1, 1)
    for _ in range(8):
        hadamard = torch.kron(torch.tensor([[1.0, 1], [1, -1]]), hadamard)
    words = (0x9E3779B9, 0x7F4A7C15, 0xF39CC060, 0x5CEDC834, 0x1082276B, 0xF3A27251, 0xF86C6A11, 0xD0C18E95)
    signs = torch.tensor([1 - 2 * (words[i % 8] >> (31 - i // 8) & 1) for i in range(256)])
    rotated = torch.stack([(torch.arange(256) < count).float() for count in (1, 2, 3, 4, 8, 16, 32, 256)])
    rows = torch.cat([rotated, -rotated]) @ hadamard * signs
    assert error(KernelLinear(rows, None, library)(rows), rows @ rows.T) < 0.02


@pytest.mark.parametrize(
    ("heads", "key_heads", "width", "window"), [(16, 4, 128, None), (9, 3, 64, 20), (7, 1, 16, None), (2, 2, 256, 1)]
)
def test_attention_equals_torch(library, heads, key_heads, width, window):
    torch.manual_seed(0)
    states, slots = torch.randn(2, key_heads, 400, 2, width).half(), torch.randperm(400).numpy()
    spans = [Span([0], slots[:1]), Span([0] * 40, slots[1:98]), Span([0], slots[98:130]), Span([0] * 3, slots[130:331])]
    given = [3 * torch.randn(1, 45, count, width).transpose(1, 2) for count in (heads, key_heads, key_heads)]
    copy = states.clone()
    found = KernelBatch(spans, states, library).attend(1, *given, sliding_window=window)
    assert error(found, Batch(spans, copy).attend(1, *given, sliding_window=window)) < 1e-4
    assert torch.equal(states, copy)


@pytest.mark.model
@pytest.mark.parametrize("machine", ["as it is", "no AVX2", "no compiler"])
def test_a_real_model_stays_close_on_any_machine(machine, fresh_kernels, monkeypatch, caplog):
    if machine == "no AVX2":
        monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "DEFAULT")
    elif machine == "no compiler":
        monkeypatch.setenv("CC", "no-such-compiler")
    engine = engine_of(connect(MODEL, precision="int8"))
    assert machine == "as it is" or ("is slow" in caplog.text and machine.split()[1] in caplog.text)
    question = chat(engine, "What is the capital of France?")
    done = alone(engine, job(question, 12))
    assert engine.precision == "int8" and done.text.startswith("The capital of France is Paris.")
    ids = unpack(question + done.ids)
    span = Span(ids, torch.arange(len(ids)).numpy(), len(ids))
    with torch.inference_mode():
        models = (engine._scheduler._model, Model(MODEL, torch.float32))
        ours, exact = (model.forward([span], model.allocate(len(ids))).log_softmax(-1) for model in models)
    assert kl_div(ours, exact, reduction="batchmean", log_target=True) < 0.03


@pytest.mark.model
@pytest.mark.parametrize("temperature", [0, 0.6])
def test_guessed_tokens_and_batches_save_steps_and_change_no_text(library, steps, temperature):
    engine = LocalEngine(MODEL, precision="int8")
    prompt = engine.template.encode(" The ferry leaves the north pier at nine and returns before noon." * 9)
    jobs = [
        job(prompt, size, temperature=temperature, seed=size, stop=stop) for size, stop in ((40, ()), (30, ("noon",)))
    ]
    guessed = [alone(engine, each) for each in jobs]
    assert len(steps) < sum(done.completion_tokens for done in guessed) / 2
    # Whatever was guessed wrongly must not stay in the cache.
    later = job(prompt + guessed[0].ids + engine.template.encode(" Why"), 6)
    plain = LocalEngine(MODEL, precision="int8")
    plain._scheduler.speculates = False
    assert alone(engine, later).ids == alone(plain, later).ids
    assert [done.ids for done in together(plain, *jobs, job(noise(30)))][:2] == [done.ids for done in guessed]


@pytest.mark.model
@pytest.mark.parametrize(("kind", "settings"), [("qwen2", {"head_dim": 16}), ("qwen3", {"tie_word_embeddings": True})])
def test_other_architectures_and_head_widths(make_tiny, kind, settings):
    folder, span = make_tiny(kind, **settings), Span(noise(20), torch.arange(20).numpy(), 20)
    with torch.inference_mode():
        ours, exact = (m.forward([span], m.allocate(20)) for m in (Model(folder, torch.int8), Model(folder)))
    assert error(ours, exact) < 0.2
    assert alone(LocalEngine(folder, precision="int8"), job(noise(9), extra=ENDLESS)).completion_tokens == 8


@pytest.mark.model
def test_a_checkpoint_that_lacks_a_tensor_is_refused(make_tiny):
    folder = make_tiny("qwen2")
    tensors = {name: tensor.clone() for name, tensor in load_file(f"{folder}/model.safetensors").items()}
    del tensors["model.norm.weight"]
    save_file(tensors, f"{folder}/model.safetensors")
    with pytest.raises(RRSError, match=r"has no model\.norm\.weight"):
        connect(folder, precision="int8")


@pytest.mark.parametrize("dtype", [torch.int8, torch.float32])
def test_all_files_come_from_the_commit_that_was_the_latest_at_first(tiny, tmp_path, monkeypatch, dtype):
    first, later = "a" * 40, "b" * 40
    repository = tmp_path / "models--someone--tiny"
    shutil.copytree(tiny, repository / "snapshots" / first)
    (repository / "snapshots" / later).mkdir()
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(later)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr("rrs_program.engines.local.model.resolve_revision", lambda name: first)
    loaded = Model("someone/tiny", dtype).network.get_input_embeddings().weight
    assert torch.equal(loaded, load_file(f"{tiny}/model.safetensors")["model.embed_tokens.weight"])
