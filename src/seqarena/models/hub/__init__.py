"""Pretrained models, from the Hugging Face hub or a local folder. None runs remote code or loads a pickle."""
