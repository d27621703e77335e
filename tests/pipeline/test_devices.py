import json
import shutil

import pytest
import torch
import torch.distributed as dist
from diffusers import ContextParallelConfig
from pipeline_calls import distance, guided, plain, seeded
from tiny_models import BASES, FUN_CONTROL, tiny_adapter, tiny_stock
from torch.distributed.device_mesh import init_device_mesh

from remove_diffusers import InputError, ReMoVePipeline
from remove_diffusers.offloading import GIB, choose_memory_plan
from remove_diffusers.pipeline import load_pipeline
from remove_diffusers.rendering import drawing_device

OFFLOADS = {
    "model": lambda pipe, device: pipe.enable_model_cpu_offload(device=device),
    "block": lambda pipe, device: pipe.enable_group_offload(device, num_blocks_per_group=1),
    "leaf": lambda pipe, device: pipe.enable_group_offload(device, offload_type="leaf_level"),
}


@pytest.mark.parametrize("offload", OFFLOADS)
def test_offloading_changes_nothing(pipe, offload):
    expected = guided(pipe, output_type="pt")
    OFFLOADS[offload](pipe, torch.device("cpu"))
    assert torch.equal(guided(pipe, output_type="pt"), expected)


def test_tiling_stays_close_to_the_plain_run(pipe, base):
    size, tolerance = {"wan": ((384, 128), 0.01), "cogvideox": ((96, 64), 0.03)}[base]
    call = {"width": size[0], "height": size[1], "output_type": "pt"}
    expected = guided(pipe, **call)
    assert (guided(pipe, **call, generator=seeded(1)) - expected).abs().mean() > 3 * tolerance
    pipe.vae.enable_tiling(*() if base == "wan" else (64, 64, 0.5, 0.5))
    assert 0 < (guided(pipe, **call) - expected).abs().mean() < tolerance


def test_compiled_blocks_follow_the_lora_on_and_off(pipe, stock):
    torch.compiler.reset()
    unguided, expected = plain(stock), guided(pipe)
    pipe.compile_repeated_blocks(backend="eager", fullgraph=True)
    assert distance(plain(stock), unguided) < 1e-5
    assert distance(guided(pipe), expected) < 1e-5
    assert distance(plain(stock), unguided) < 1e-5


@pytest.mark.parametrize("base", ["wan"])
@pytest.mark.parametrize(
    "compile_whole",
    [
        lambda pipe: setattr(pipe, "transformer", torch.compile(pipe.transformer)),
        lambda pipe: setattr(pipe.transformer, "forward", torch.compile(pipe.transformer.forward)),
        lambda pipe: pipe.transformer.compile(),
    ],
)
def test_a_transformer_compiled_whole_is_refused(pipe, compile_whole):
    compile_whole(pipe)
    with pytest.raises(InputError, match="compile_repeated_blocks"):
        guided(pipe)


@pytest.mark.parametrize(
    ("card", "plan"), [(80, "resident"), (23.5, "model_offload"), (11, "group_offload")]
)
def test_the_memory_plan_for_the_5b_models(card, plan):
    text_encoder, transformer, vae = 11.4e9, 10.0e9, 2.8e9
    assert choose_memory_plan(card * GIB, [text_encoder, transformer, transformer, vae]) == plan


@pytest.mark.parametrize("plan", ["model_offload", "group_offload"])
def test_fit_to_device_casts_one_model_at_a_time_and_keeps_no_copy(plan, monkeypatch):
    def load(**options):
        pipe = ReMoVePipeline.from_pipe(tiny_stock("wan"), **options)
        pipe.load_control_adapter(FUN_CONTROL / "control")
        return pipe

    expected = guided(load(dtype=torch.bfloat16), mesh_video=None)
    pipe = load()
    monkeypatch.setattr("remove_diffusers.offloading.choose_memory_plan", lambda *_: plan)
    assert pipe.fit_to_device("cpu", GIB, torch.bfloat16) == plan
    weights = [w for model in (pipe.text_encoder, *pipe.transformers) for w in model.parameters()]
    places, cast = [weight.data_ptr() for weight in weights], []
    pipe.control_transformer.blocks[0].ffn.register_forward_hook(
        lambda *_: cast.append([b.attn1.to_q.weight.dtype for b in pipe.control_transformer.blocks])
    )
    assert distance(guided(pipe, mesh_video=None), expected) < 0.1
    assert cast[0][0] == torch.bfloat16
    assert (cast[0][1] == torch.bfloat16) == (plan == "model_offload")
    assert [weight.data_ptr() for weight in weights] == places


@pytest.mark.parametrize(("card", "tiled"), [(79, False), (23, True)])
def test_only_a_small_card_tiles(card, tiled, monkeypatch):
    pipe = ReMoVePipeline.from_pipe(tiny_stock("wan"))
    for model, weights in ((pipe.text_encoder, 5.7e9), (pipe.transformer, 1e10)):
        monkeypatch.setattr(model, "num_parameters", lambda count=weights: count)
    pipe.fit_to_device("cpu", card * GIB - 2.8e9, torch.bfloat16)
    assert pipe.vae.use_tiling == tiled


def test_a_large_model_on_a_cpu_is_announced_before_it_loads(tmp_path, caplog, monkeypatch):
    repo = shutil.copytree(FUN_CONTROL / "base", tmp_path / "base")
    config = repo / "transformer" / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"num_attention_heads": 192}))
    monkeypatch.setattr(torch.version, "cuda", None)
    with pytest.raises(InputError, match="nowhere"):
        load_pipeline(str(repo), "/nowhere", "cpu")
    assert "no CUDA support" in caplog.text


@pytest.mark.parametrize("device", ["mps", "cuda"])
def test_guides_are_drawn_on_the_cpu_unless_warp_has_the_device(device, monkeypatch):
    monkeypatch.setattr("warp.is_cuda_available", lambda: False)
    assert drawing_device(torch.device(device)).type == "cpu"


def rank_of_two(rank, folder, converted):
    torch.set_num_threads(1)
    torch.accelerator.device_count = lambda: 1  # diffusers divides by it, even on a CPU
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    mesh = init_device_mesh("cpu", (1, 2), mesh_dim_names=("ring", "ulysses"))
    for base in (*BASES, "fun_control"):
        if base == "fun_control":
            pipe = ReMoVePipeline.from_pretrained(converted)
        else:
            pipe = ReMoVePipeline.from_pipe(tiny_stock(base))
            pipe.load_control_adapter(tiny_adapter(base))
        alone = guided(pipe, mesh_video=None)
        pipe.enable_parallelism(ContextParallelConfig(ulysses_degree=2, mesh=mesh))
        tokens = []
        pipe.transformers[-1].proj_out.register_forward_pre_hook(
            lambda _, inputs, tokens=tokens: tokens.append(inputs[0].shape[1])
        )
        assert distance(guided(pipe, mesh_video=None), alone) < 1e-4
        assert set(tokens) == {{"wan": 18, "cogvideox": 48, "fun_control": 24}[base] // 2}
    with pytest.raises(InputError, match="3 tokens do not divide among 2 ranks"):
        guided(pipe, mesh_video=None, width=32, height=32, num_frames=5)
    dist.destroy_process_group()


def test_two_ranks_share_one_video(tmp_path, converted):
    torch.multiprocessing.set_forkserver_preload(["remove_diffusers.pipeline"])  # import once
    torch.multiprocessing.start_processes(
        rank_of_two, (tmp_path, converted), nprocs=2, start_method="forkserver"
    )


@pytest.mark.cuda
@pytest.mark.parametrize(
    "offload", [*OFFLOADS, "sequential", "none", "model_offload", "group_offload"]
)
@pytest.mark.parametrize("kind", [*BASES, "fun_control"])
def test_cuda_matches_the_cpu_under_each_offload(kind, offload, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    base, fun_control = ("wan", True) if kind == "fun_control" else (kind, False)
    pipe = ReMoVePipeline.from_pipe(tiny_stock(base))
    adapter = tiny_adapter(base, fun_control=fun_control)
    if fun_control:
        second = tiny_stock(base)
        adapter.transformer, adapter.scheduler = second.transformer, second.scheduler
    pipe.load_control_adapter(adapter)
    expected = guided(pipe, output_type="pt")
    if offload == "sequential":
        pipe.enable_sequential_cpu_offload()
    elif offload == "none":
        assert pipe.fit_to_device() == "resident"
    elif offload not in OFFLOADS:
        monkeypatch.setattr("remove_diffusers.offloading.choose_memory_plan", lambda *_: offload)
        pipe.fit_to_device()
    else:
        OFFLOADS[offload](pipe, torch.device("cuda"))
    out = guided(pipe, output_type="latent")
    assert out.is_cuda
    assert distance(pipe.decode(out, "pt"), expected) < 2e-3
    if offload == "model":
        assert {model.device.type for model in [pipe.vae, *pipe.transformers]} == {"cpu"}


@pytest.mark.cuda
def test_bfloat16_on_a_stock_pipeline_that_was_offloaded_first(stock, base):
    stock.to(torch.bfloat16).enable_model_cpu_offload()
    before = plain(stock, output_type="pt")
    pipe = ReMoVePipeline.from_pipe(stock)
    pipe.load_control_adapter(tiny_adapter(base, spread=0))
    assert distance(guided(pipe, output_type="pt"), before) < 0.02
    pipe.load_control_adapter(tiny_adapter(base))
    assert distance(guided(pipe, output_type="pt"), before) > 0.02
    assert stock.transformer.device.type == "cpu"


@pytest.mark.cuda
def test_blocks_compiled_for_cuda_match(pipe, stock):
    torch.compiler.reset()
    pipe.to("cuda")
    unguided, expected = plain(stock), guided(pipe)
    pipe.compile_repeated_blocks(fullgraph=True)
    assert distance(plain(stock), unguided) < 1e-2
    assert distance(guided(pipe), expected) < 1e-2
