"""The networks of Table I, for 32x32 images. Their `nn.Identity` modules are the sites."""
