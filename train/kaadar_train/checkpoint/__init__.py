"""The `.kaa` file: safetensors, with a versioned description in its header and no pickle."""
