"""Run by test_repos.py in a new process, in a folder of saved pipelines, against its own Hub."""

import huggingface_hub
from diffusers import DiffusionPipeline
from pipeline_calls import guided
from safetensors.torch import save_file

assert huggingface_hub.constants.ENDPOINT.startswith("http://127.0.0.1:")
results = {}
for base in ("wan", "cogvideox"):
    pipe = DiffusionPipeline.from_pretrained(base, trust_remote_code=True)
    results[f"{base} from a folder"] = guided(pipe)
    pipe.push_to_hub(f"tests/{base}")
    pipe = DiffusionPipeline.from_pretrained(f"tests/{base}", trust_remote_code=True)
    results[f"{base} from the Hub"] = guided(pipe)
    assert f"models--tests--{base}" in str(pipe.landmark_models.path("pose_detection"))

huggingface_hub.create_repo("tests/adapter")
huggingface_hub.upload_folder(repo_id="tests/adapter", folder_path="adapter")
for route in ("online", "offline"):
    huggingface_hub.constants.HF_HUB_OFFLINE = route == "offline"
    pipe = type(pipe).from_pretrained("tests/wan")
    pipe.control_lora = None
    pipe.load_control_adapter("tests/adapter")
    results[f"wan with an adapter, {route}"] = guided(pipe)
save_file(results, "results.safetensors")
