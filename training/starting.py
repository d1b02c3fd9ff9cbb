"""A new model's first weights: random, or another model's."""

import torch

from finefield.core.checkpoint import Model
from finefield.core.networks.background import BackgroundNetwork
from finefield.errors import InputError

# Their second dimension starts with the channels.
INPUT_LAYERS = ("background.stem.weight", "denoiser.context.weight", "flow.context.weight")


@torch.no_grad()
def take_weights(model: Model, start: Model) -> None:
    """Channels are matched by name, and a new one starts with no effect."""
    ours, theirs = model.config, start.config
    if (ours.architecture, ours.target) != (theirs.architecture, theirs.target):
        raise InputError(
            "A model can be fine-tuned only with its own architecture and target. Leave those "
            "out of the recipe, or leave out `start`."
        )
    weights, shapes = dict(start.state_dict()), model.state_dict()
    for network, key in (("stations", "station_network"), ("flow", "flow_network")):
        if getattr(ours, key) != getattr(theirs, key):  # it starts anew, or is not needed
            weights = {name: w for name, w in weights.items() if not name.startswith(network)}
    for name in weights.keys() & INPUT_LAYERS:
        old, new = weights[name], torch.zeros_like(shapes[name])
        for place, channel in enumerate(ours.channels):
            if channel in theirs.channels:
                new[:, place] = old[:, theirs.channels.index(channel)]
        new[:, len(ours.channels) :] = old[:, len(theirs.channels) :]
        weights[name] = new
    model.load_state_dict(shapes | weights)
    if ours.variable != theirs.variable and isinstance(model.background, BackgroundNetwork):
        for outputs in model.background.heads.parameters():
            outputs[0] = 0  # the features carry over, but not the correction
