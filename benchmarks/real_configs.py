"""The public 5B models' configs, where they differ from diffusers' defaults."""

import diffusers

TRANSFORMERS = {
    "wan": {
        "num_layers": 30,
        "num_attention_heads": 24,
        "attention_head_dim": 128,
        "ffn_dim": 14336,
        "in_channels": 48,
        "out_channels": 48,
    },
    "cogvideox": {
        "num_layers": 42,
        "num_attention_heads": 48,
        "attention_head_dim": 64,
        "in_channels": 32,
        "ofs_embed_dim": 512,
        "patch_size_t": 2,
        "sample_height": 300,
        "sample_width": 300,
        "use_rotary_positional_embeddings": True,
    },
}
VAES = {
    "wan": {
        "base_dim": 160,
        "decoder_base_dim": 256,
        "z_dim": 48,
        "latents_mean": [0.0] * 48,
        "latents_std": [1.0] * 48,
        "in_channels": 12,
        "out_channels": 12,
        "is_residual": True,
        "patch_size": 2,
        "scale_factor_spatial": 16,
    },
    "cogvideox": {"scaling_factor": 0.7, "invert_scale_latents": True},
}
SCHEDULERS = {
    "wan": lambda: diffusers.FlowMatchEulerDiscreteScheduler(shift=5.0),
    "cogvideox": lambda: diffusers.CogVideoXDPMScheduler(prediction_type="v_prediction"),
}
TEXT_ENCODER = {  # Wan's UMT5-XXL
    "vocab_size": 256384,
    "d_model": 4096,
    "d_ff": 10240,
    "num_heads": 64,
    "num_layers": 24,
}
