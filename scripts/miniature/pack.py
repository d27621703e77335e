"""Put a trained adapter into the miniature's folder, in half precision.

python scripts/miniature/pack.py MODEL ADAPTER
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

from remove_diffusers.steering import load_adapter


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("adapter", type=Path)
    options = parser.parse_args()

    adapter = load_adapter(options.adapter)
    halved = {key: weight.half() for key, weight in adapter.lora.weights.items()}
    adapter.model.half().register_to_config(base_model="the ReMoVe miniature")
    replace(adapter, lora=replace(adapter.lora, weights=halved)).save_pretrained(
        options.model / "adapter"
    )
    (options.model / "adapter" / "README.md").unlink()  # the miniature has one card, at its top
    for path in options.model.rglob("*config.json"):
        config = json.loads(path.read_bytes())
        if config.pop("_name_or_path", None):
            path.write_text(json.dumps(config, indent=2) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
