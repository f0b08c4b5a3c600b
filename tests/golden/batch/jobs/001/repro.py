# dynamo_error in the forward pass with torch 2.16.0+cu132.
# Passes with compilation off (TORCHDYNAMO_DISABLE=1).
# Expected: NotImplementedError: no kernel for erf
import torch


def backend(graph, inputs):
    if any(node.target is torch.erf for node in graph.graph.nodes):
        raise NotImplementedError("no kernel for erf")
    return graph.forward


def f(x):
    return torch.erf(x)


x = torch.ones(2)
torch.compile(f, backend=backend)(x)
