import json
import runpy
from pathlib import Path

import torch
from PIL import Image

from remove_diffusers.demo import miniature
from remove_diffusers.synthetic import builtin_motion, draw_clip
from remove_diffusers.video import read_video, write_video

SCRIPT = Path(__file__).parents[2] / "examples" / "paper_experiment.py"
ROWS = ["base", "mesh", "depth", "mesh + depth", "true motion"]


def test_the_experiment_runs_on_the_miniature_and_goes_on_where_it_stopped(
    tmp_path, tiny_depth_model, capsys
):
    clip = miniature.draw_example(builtin_motion(miniature.FRAMES, miniature.FPS), seed=1)
    real = clip.frames
    # The miniature's own unguided video seldom holds a person together, so one case brings a base
    # video in which the person does the same steps late.
    late = clip.motion[(torch.arange(miniature.FRAMES) - 3).clamp(min=0)]
    base = draw_clip(late, clip.motion.camera, 1, plain=True)
    write_video(tmp_path / "base.mp4", base.frames, miniature.FPS)
    write_video(tmp_path / "real" / "given.mp4", real, miniature.FPS)
    Image.fromarray(real[0].numpy()).save(tmp_path / "given.png")
    Image.new("RGB", miniature.SIZE).save(tmp_path / "empty.png")
    write_video(tmp_path / "real" / "empty.mp4", torch.zeros_like(real), miniature.FPS)
    cases = [
        {"out": name, "image": str(tmp_path / f"{name}.png"), "prompt": miniature.PROMPT}
        for name in ("given", "empty")
    ]
    cases[0]["coarse_video"] = str(tmp_path / "base.mp4")
    (tmp_path / "cases.json").write_text(json.dumps(cases))

    def run():
        runpy.run_path(SCRIPT)["main"](
            str(miniature.FOLDER),
            tmp_path / "cases.json",
            reference=tmp_path / "real",
            out=tmp_path / "out",
            adapter=str(miniature.FOLDER / "adapter"),
            size="{}x{}".format(*miniature.SIZE),
            frames=miniature.FRAMES,
            fps=miniature.FPS,
            steps=4,
            guidance=1.0,
            depth_model=str(tiny_depth_model),
        )
        made = {path: path.stat().st_mtime_ns for path in tmp_path.glob("out/cases/**/*.mp4")}
        return json.loads((tmp_path / "out" / "metrics.json").read_text()), made

    metrics, made = run()
    assert list(metrics) == ROWS
    assert len({row["psnr"] for row in metrics.values()}) == len(ROWS)
    assert metrics["true motion"]["psnr"] > metrics["mesh + depth"]["psnr"]
    printed = capsys.readouterr().out
    assert "## The paper's table\n\n|  | Temporal flickering (TF) ↑ |" in printed
    assert "do not compare directly" in printed
    assert "empty is left out" in printed and "1 of 2 cases" in printed
    assert len(read_video(next(tmp_path.glob("out/cases/empty/*/base.mp4")))) == miniature.FRAMES

    (lost,) = tmp_path.glob("out/cases/given/*/mesh.mp4")
    lost.unlink()
    again, remade = run()
    assert [path for path in made if made[path] != remade[path]] == [lost]
    assert again["mesh"]["psnr"] == metrics["mesh"]["psnr"]
