"""The background network, the denoiser, and the U-Net that both are built on."""
