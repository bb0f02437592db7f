"""Each test fails when a library changes something private that `vcog_train.compat` rests on."""

import ast
import inspect
import os
import subprocess
import sys
import textwrap
from types import SimpleNamespace

import pytest
import torch
import transformers
from peft import LoraConfig, inject_adapter_in_model
from transformers import Trainer, TrainingArguments

from vcog_train import compat
from vcog_train.model import allocator
from vcog_train.model.kernels import matmul_attention
from vcog_train.model.kernels.inference import for_inference
from vcog_train.model.loading import choose_dtype
from vcog_train.process import owning_process

CPU = torch.device("cpu")
HOOKS = ["_maybe_log_save_evaluate", "_save_checkpoint", "_load_from_checkpoint", "_load_rng_state"]
needs_onednn = pytest.mark.skipif(not compat.onednn_has_bf16(), reason="this CPU has no bf16 kernels")


def attributes_in(code):
    """The names after every dot in a function, class or module."""
    tree = ast.parse(textwrap.dedent(inspect.getsource(code)))
    return {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}


def run_python(script):
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(script)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_environment_sets_and_unsets_and_puts_back_after_an_error(monkeypatch):
    monkeypatch.setenv("VCOG_A", "1")
    monkeypatch.setenv("VCOG_B", "")
    before = dict(os.environ)
    with pytest.raises(KeyError), compat.environment({"VCOG_A": None, "VCOG_B": "2", "VCOG_C": "3", "VCOG_D": None}):
        assert [os.environ.get(f"VCOG_{name}") for name in "ABCD"] == [None, "2", "3", None]
        raise KeyError
    assert dict(os.environ) == before


def test_torch_still_has_its_probes_and_packed_kernels():
    assert compat.cpu_has_bf16() is torch.cpu._is_avx512_bf16_supported()
    if torch.backends.mkldnn.is_available():
        assert compat.onednn_has_bf16() is torch.ops.mkldnn._is_mkldnn_bf16_supported()
        assert compat.onednn_can_pack()


@needs_onednn
@pytest.mark.parametrize("with_gelu", [False, True])
@torch.no_grad()
def test_the_packed_linear_equals_the_plain_one(with_gelu):
    torch.manual_seed(0)
    layer, states = torch.nn.Linear(16, 8).bfloat16(), torch.randn(2, 5, 16).bfloat16()
    expected = torch.nn.functional.gelu(layer(states), approximate="tanh") if with_gelu else layer(states)
    torch.testing.assert_close(compat.packed_linear(layer, with_gelu)(states), expected, atol=0.02, rtol=0.02)


@pytest.fixture
def mlp():
    from transformers.models.idefics3.modeling_idefics3 import Idefics3VisionMLP

    torch.manual_seed(0)
    return Idefics3VisionMLP(transformers.Idefics3VisionConfig(hidden_size=16, intermediate_size=24)).bfloat16()


def test_smolvlms_mlp_is_still_recognised(mlp):
    linear, activation = compat.linear_and_tanh_gelu(mlp)
    states = torch.randn(3, 16).bfloat16()
    assert torch.equal(activation(states), torch.nn.functional.gelu(states, approximate="tanh"))
    assert torch.equal(mlp(states), mlp.fc2(activation(linear(states))))
    assert compat.linear_and_tanh_gelu(linear) is None


@pytest.mark.parametrize("missing", ["_reorder_linear_weight", "_linear_pointwise", "_is_mkldnn_bf16_supported"])
@torch.no_grad()
def test_without_one_of_onednns_calls_the_plain_layers_run(missing, mlp, monkeypatch):
    calls = {"_reorder_linear_weight": None, "_linear_pointwise": None, "_is_mkldnn_bf16_supported": lambda: True}
    del calls[missing]
    monkeypatch.setattr(torch.ops, "mkldnn", SimpleNamespace(**calls))
    monkeypatch.setattr(compat, "onednn_has_bf16", compat.onednn_has_bf16.__wrapped__)
    states = torch.randn(3, 16).bfloat16()
    expected = mlp(states)
    with for_inference(mlp):
        assert torch.equal(mlp(states), expected)
    if missing == "_is_mkldnn_bf16_supported":
        assert not matmul_attention.suits(states)


def test_without_the_cpu_probe_auto_is_fp32(monkeypatch):
    monkeypatch.delattr(torch.cpu, "_is_avx512_bf16_supported")
    assert (choose_dtype("auto", CPU), choose_dtype("bf16", CPU)) == (torch.float32, torch.bfloat16)


@pytest.mark.parametrize(("present", "expected"), [([], []), (["malloc_trim"], [(0,)])])
def test_without_mallopt_the_allocator_is_left_alone(present, expected, monkeypatch):
    calls = []
    libc = SimpleNamespace(**dict.fromkeys(present, lambda *given: calls.append(given)))
    monkeypatch.setattr(allocator, "_GLIBC", libc)
    with owning_process():
        allocator.keep_freed_memory()
        allocator.release_freed_memory()
    assert calls == expected


def test_a_module_calls_a_replaced_forward_and_then_its_own():
    module, states = torch.nn.Identity(), torch.ones(1)
    compat.replace_forward(module, torch.neg)
    assert compat.is_forward_replaced(module) and module(states) == -1
    assert compat.restore_forward(module) is torch.neg
    assert not compat.is_forward_replaced(module) and module(states) == 1


def test_every_hook_is_listed_here():
    assert {name for name in vars(compat.TrainerHooks) if name[0] == "_" and name[1] != "_"} == set(HOOKS)
    assert not [name for name in vars(compat.TrainerHooks) if name[0] != "_" and hasattr(Trainer, name)]


@pytest.mark.parametrize("hook", HOOKS[1:])
def test_trainers_hooks_keep_their_signatures(hook):
    ours, theirs = (inspect.signature(getattr(owner, hook)).parameters for owner in (compat.TrainerHooks, Trainer))
    assert list(ours) == list(theirs)


def test_trainer_still_calls_its_hooks(tmp_path):
    events = []

    class Hooked(compat.TrainerHooks, Trainer):
        def compute_loss(self, model, inputs, **more):
            return model(inputs["x"]).sum()

        def end_step(self):
            events.append(f"end {self.state.global_step}")
            self.control.should_save = self.state.global_step == 1 and "write" not in events

        def write_checkpoint(self):
            events.append("write")
            self.state.save_to_json(str(tmp_path / "trainer_state.json"))

        def load_weights(self, resume_folder):
            events.append(resume_folder)

        def _load_rng_state(self, checkpoint):
            events.append("rng")

    def trainer():
        settings = {"max_steps": 2, "per_device_train_batch_size": 1, "remove_unused_columns": False}
        arguments = TrainingArguments(str(tmp_path), use_cpu=True, report_to="none", disable_tqdm=True, **settings)
        return Hooked(torch.nn.Linear(1, 1), arguments, train_dataset=[{"x": torch.ones(1)}] * 2)

    trainer().train()
    assert events[:3] == ["end 1", "write", "end 2"]
    assert [path.name for path in tmp_path.iterdir()] == ["trainer_state.json"]  # Trainer saved nothing itself
    del events[2:]
    trainer().train(resume_from_checkpoint=str(tmp_path))
    assert events[2:5] == [tmp_path, "rng", "end 2"]


def test_trainer_can_be_kept_to_one_gpu(tmp_path):
    arguments = TrainingArguments(str(tmp_path), use_cpu=True, report_to="none")
    arguments._n_gpu = 4
    assert arguments.n_gpu == 4
    compat.forbid_data_parallel(arguments)
    assert arguments.n_gpu == 1


def lora_layer(**settings):
    torch.manual_seed(0)
    config = LoraConfig(r=2, lora_alpha=6, target_modules=["0"], init_lora_weights=False, **settings)
    return inject_adapter_in_model(config, torch.nn.Sequential(torch.nn.Linear(4, 3)))[0]


@pytest.mark.parametrize("settings", [{}, {"use_rslora": True}])
def test_loras_weights_give_pefts_output(settings):
    layer, states = lora_layer(**settings), torch.randn(5, 4)
    base, down, up, scale = compat.lora_weights(layer)
    assert compat.is_plain_lora(layer) and not compat.has_lora_dropout(layer)
    torch.testing.assert_close(layer(states), base(states) + scale * states @ down.T @ up.T)


def test_lora_that_computes_anything_else_is_told_apart():
    merged, disabled = lora_layer(), lora_layer()
    merged.merge()
    disabled.enable_adapters(False)
    others = [merged, disabled, lora_layer(use_dora=True), lora_layer(lora_bias=True), torch.nn.Linear(1, 1)]
    assert not any(map(compat.is_plain_lora, others))
    assert compat.has_lora_dropout(lora_layer(lora_dropout=0.1))


def test_peft_can_be_kept_from_casting_loras_input():
    layer, seen = lora_layer(), []
    layer.lora_A["default"].register_forward_pre_hook(lambda module, inputs: seen.append(inputs[0].dtype))
    with torch.autocast("cpu", torch.bfloat16):
        layer(torch.ones(1, 4).bfloat16())
        compat.keep_lora_input_dtype(layer)
        layer(torch.ones(1, 4).bfloat16())
    assert seen == [torch.float32, torch.bfloat16]


@pytest.fixture
def bitsandbytes():
    compat.import_bitsandbytes_offline()
    return pytest.importorskip("bitsandbytes")


def test_bitsandbytes_still_repacks_by_the_flag_that_we_clear(bitsandbytes):
    layer = bitsandbytes.nn.Linear4bit(64, 64)
    assert "support_avx512bf16_for_cpu" in vars(layer).keys() & attributes_in(type(layer).forward)
    layer.support_avx512bf16_for_cpu = True
    compat.keep_four_bit_layout(torch.nn.Sequential(layer))
    assert layer.support_avx512bf16_for_cpu is False


def test_importing_compat_loads_no_trainer_and_importing_bitsandbytes_fetches_no_kernel(bitsandbytes):
    run_python("""
        import logging, sys
        from vcog_train import compat

        assert not {"transformers", "deepspeed", "peft", "bitsandbytes"} & sys.modules.keys()
        compat.import_bitsandbytes_offline()
        assert "bitsandbytes" in sys.modules and not {"kernels", "huggingface_hub"} & sys.modules.keys()
        assert logging.getLogger("bitsandbytes").level == logging.NOTSET
    """)


@pytest.fixture
def deepspeed(monkeypatch):
    monkeypatch.setenv("DS_ACCELERATOR", "cpu")
    return pytest.importorskip("deepspeed")


def test_deepspeed_still_builds_its_extension_where_we_stop_it(deepspeed, monkeypatch):
    backend, built = sys.modules["deepspeed.comm.torch"], []
    original = backend.build_shm_op
    assert not inspect.signature(original).parameters
    assert "build_shm_op" in backend.TorchBackend.__init__.__code__.co_names
    monkeypatch.setattr(deepspeed, "init_distributed", lambda: built.append(backend.build_shm_op is original))
    compat.init_deepspeed()
    assert built == [False] and backend.build_shm_op is original


def test_a_zero_checkpoint_is_written_by_us_and_read_back_safely(deepspeed, tmp_path):
    """A real ZeRO-3 engine with one rank. It starts a process group, so it has a process of its own."""
    run_python(f"""
        import os, torch, deepspeed
        from pathlib import Path
        from vcog_train import compat
        from vcog_train.training import zero

        folder = Path({str(tmp_path)!r})
        os.environ.update(RANK="0", LOCAL_RANK="0", WORLD_SIZE="1")
        torch.distributed.init_process_group("gloo", (folder / "group").as_uri(), rank=0, world_size=1)
        compat.init_deepspeed()
        model = torch.nn.Linear(4, 3)
        assert compat.local_numel(model.weight) == 12
        config = {{"train_batch_size": 1, "zero_optimization": {{"stage": 3, "reduce_bucket_size": 1000}}}}
        engine, *_ = deepspeed.initialize(model=model, optimizer=torch.optim.AdamW(model.parameters()), config=config)
        assert (model.weight.numel(), compat.local_numel(model.weight)) == (0, 12)
        engine.backward(engine(torch.ones(1, 4)).sum())
        engine.step()

        written = []
        def write(state, path):
            written.append(path)
            torch.save(state, path)

        tag = compat.save_zero_checkpoint(engine, folder, write)
        assert tag == "global_step1" and sorted(written) == sorted((folder / tag).iterdir())
        assert "save" not in vars(engine.checkpoint_engine)
        compat.make_zero_checkpoint_local(folder, tag, 1)
        with zero.loading_safely():
            assert engine.load_checkpoint(str(folder))[0]

        compat.make_zero_checkpoint_local(folder, tag, 2)
        assert len(list(folder.glob("*/*_optim_states.pt"))) == 2
        assert compat.has_zero_shard(folder, 0) and not compat.has_zero_shard(folder, 1)
    """)
