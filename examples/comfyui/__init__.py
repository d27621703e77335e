"""ReMoVe's nodes for ComfyUI. Copy this folder into custom_nodes; see docs/comfyui.md."""

from comfy_api.latest import ComfyExtension, io

from .nodes import NODES


class ReMoVeExtension(ComfyExtension):
    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        return NODES


async def comfy_entrypoint() -> ComfyExtension:
    return ReMoVeExtension()
