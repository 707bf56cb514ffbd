import torch


def assert_same_values_and_gradients(found, expected, inputs):
    torch.testing.assert_close(found, expected)
    direction = torch.randn_like(expected)
    ours, theirs = (
        torch.autograd.grad(result, inputs, direction, retain_graph=True, materialize_grads=True)
        for result in (found, expected)
    )
    torch.testing.assert_close(ours, theirs)
