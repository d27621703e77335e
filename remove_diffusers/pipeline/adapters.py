"""The pipeline's control adapter, and users' own LoRAs beside it."""

from typing import Any

from diffusers.loaders.lora_base import LoraBaseMixin
from diffusers.utils import get_adapter_name
from diffusers.utils.torch_utils import get_module_execution_device
from peft import get_peft_model_state_dict

from remove_diffusers.errors import InputError
from remove_diffusers.files import PathLike
from remove_diffusers.hub import ControlAdapter
from remove_diffusers.pipeline.devices import place_like
from remove_diffusers.pipeline.plan import announce


class AdapterMixin(LoraBaseMixin):
    _lora_loadable_modules = ("transformer", "control_transformer")

    @property
    def control_adapter(self) -> ControlAdapter | None:
        if self.control_model is None:
            return None
        return ControlAdapter(
            self.control_model, self.control_lora, self.control_transformer, self.control_scheduler
        )

    def load_control_adapter(self, source: PathLike | ControlAdapter, **hub_options: Any) -> None:
        """Guide with an adapter, or with a converted checkpoint, from a folder or the Hub.

        It replaces the one before. The base's models are left exactly as they are.
        """
        if not isinstance(source, ControlAdapter):
            source = ControlAdapter.from_pretrained(source, self.transformer.dtype, **hub_options)
        adapter = ControlAdapter(source.model, source.lora)
        if adapter.model.config.fun_control:
            adapter.transformer = source.transformer or self.control_transformer
            adapter.scheduler = source.scheduler or self.control_scheduler
        adapter.check(self.backbone, self.transformer)

        if adapter.transformer not in (None, self.control_transformer):
            place_like(adapter.transformer, self.transformer)
            if getattr(self.transformer, "peft_config", None):
                announce("Load your LoRAs again: they are not on this adapter's own transformer.")
        self.register_modules(
            control_model=adapter.model.to(get_module_execution_device(self.transformer)),
            control_lora=adapter.lora,
            control_transformer=adapter.transformer,
            control_scheduler=adapter.scheduler,
        )

    def load_lora_weights(
        self, source: Any, adapter_name: str | None = None, **kwargs: Any
    ) -> None:
        """Load a style LoRA for both passes. Where diffusers warns of stray keys, this raises."""
        weights, metadata = self.backbone.pipeline_class.lora_state_dict(
            source.copy() if isinstance(source, dict) else source,
            return_lora_metadata=True,
            **kwargs,
        )
        name = adapter_name or get_adapter_name(self.transformer)
        for transformer in self.transformers:
            transformer.load_lora_adapter(
                weights, adapter_name=name, metadata=metadata, _pipeline=self
            )
            loaded = name in getattr(transformer, "peft_config", {})
            count = len(get_peft_model_state_dict(transformer, adapter_name=name)) if loaded else 0
            if count < max(1, len(weights)):
                if loaded:
                    transformer.delete_adapters(name)
                raise InputError(
                    f"only {count} of this LoRA's {len(weights)} keys match {self.backbone.title}"
                )

    def fuse_lora(self, components: list[str] | None = None, **kwargs: Any) -> None:
        super().fuse_lora(components or list(self._lora_loadable_modules), **kwargs)

    def unfuse_lora(self, components: list[str] | None = None, **kwargs: Any) -> None:
        super().unfuse_lora(components or list(self._lora_loadable_modules), **kwargs)
