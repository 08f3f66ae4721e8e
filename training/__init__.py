"""The network, its losses, augmentation and LoRA."""
