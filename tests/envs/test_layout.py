"""`Layout`'s slices and shapes."""

import pickle

import numpy as np
import pytest
import torch
from numpy.lib.recfunctions import structured_to_unstructured

from queuegym.envs.cluster.observation import make_cluster_layout
from queuegym.envs.layout import Layout

GRID_LAYOUT = make_cluster_layout(5, 3, True)
SELECT_LAYOUT = Layout(6, 1, ("select",), (), ("present", "wait"), (), ("free",), ("queue_length",))


@pytest.mark.parametrize("layout", [GRID_LAYOUT, SELECT_LAYOUT])
def test_slices_and_shapes_of_a_tensor_match_view(layout):
    observations = torch.arange(2.0 * layout.observation_size).reshape(2, -1)
    assert list(layout.slices) == list(layout.dtype.names)
    for name, shape in layout.shapes.items():
        tensor_slice, expected = (
            observations[..., layout.slices[name]].unflatten(-1, shape),
            layout.view(observations.numpy())[name],
        )
        assert tensor_slice.shape == (*expected.shape, len(expected.dtype.names))
        if expected.dtype.names:
            np.testing.assert_equal(tensor_slice.numpy(), structured_to_unstructured(expected))


@pytest.mark.parametrize("layout", [GRID_LAYOUT, SELECT_LAYOUT])
def test_action_slices_and_shapes_match_action(layout):
    actions = np.arange(layout.action_count)
    for action in actions:
        verb, slot, site = layout.describe(action)
        block = actions[layout.action_slices[verb]].reshape(layout.action_shapes[verb])
        assert (block[0] if slot is None else block[slot, site]) == action == layout.action(verb, slot or 0, site or 0)


def test_action_is_the_slot_with_one_verb_and_no_plain_action():
    assert [SELECT_LAYOUT.action("select", slot) for slot in range(6)] == list(range(SELECT_LAYOUT.action_count))


def test_slices_add_nothing_to_a_pickle():
    layout = make_cluster_layout(5, 3, True)
    pickled = pickle.dumps(layout)
    assert pickle.loads(pickled).slices == layout.slices
    assert pickle.dumps(layout) == pickled
