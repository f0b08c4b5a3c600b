# wrong_result in the forward pass with torch 2.16.0+cu132.
# Passes with compilation off (TORCHDYNAMO_DISABLE=1).
# Expected: AssertionError: Tensor-likes are not close!
import torch


def backend(graph, inputs):
    for node in graph.graph.nodes:
        if node.target is torch.cosh:
            node.target = torch.sinh
    graph.recompile()
    return graph.forward


def f(x):
    return torch.cosh(x)


x = torch.ones(2)
torch.testing.assert_close(torch.compile(f, backend=backend)(x), f(x), rtol=1e-3, atol=1e-3)
